-- Pauses or resumes the fleet by hand.
-- Takes: the reason; empty to resume.
--#include bell

S.paused = text()
wake()
return commit()
