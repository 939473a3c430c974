-- Publishes catalog entries. One that leaves the catalog stays here for the tasks that wait on it.
-- Takes, for each: name, price, path, batch path, and the size and flush of its batches and of
-- P0's (size 0: not batched).
--#include fence
--#include prices

while more_arguments() do
  local name = text()
  local endpoint, price = endpoints[name], number()
  if endpoint.listed == 1 and endpoint.price ~= price then S.repriced = S.repriced + 1 end
  endpoint.listed, endpoint.price, endpoint.path, endpoint.batch_path = 1, price, text(), text()
  endpoint.batch_size, endpoint.batch_flush = number(), number()
  endpoint.urgent_size, endpoint.urgent_flush = number(), number()
  if endpoint.learned > 0 and endpoint.learned <= price then
    endpoint.learned = 0
    clear_alert('price ' .. name, '')
  end
end
return commit()
