-- Reads the fleet's state and changes nothing.
--#include view

return view()
