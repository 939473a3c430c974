-- A coordinator's script takes its leadership token first, and refuses a deposed leader.
--#include base

if text() ~= S.leader then return redis.error_reply('DEPOSED another coordinator leads') end
