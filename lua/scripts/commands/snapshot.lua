-- Reads the fleet's state and changes nothing.
local transition = require('frame.transition')
local view = require('frame.view')

return transition.reading({}, view.of_fleet)
