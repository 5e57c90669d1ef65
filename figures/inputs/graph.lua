-- Builds a random graph of small tables, rewires it, and searches it breadth first.
local count, searches = tonumber(arg[1]), tonumber(arg[2])
math.randomseed(tonumber(arg[3] or 1))
local nodes = {}
for index = 1, count do nodes[index] = { mark = 0, edges = {} } end
local reached = 0
for search = 1, searches do
  for index = search % 3 + 1, count, 3 do
    nodes[index].edges = { nodes[math.random(count)], nodes[math.random(count)], nodes[index % count + 1] }
  end
  local queue, head = { nodes[2] }, 1
  while queue[head] do
    for _, other in ipairs(queue[head].edges) do
      if other.mark ~= search then
        other.mark = search
        queue[#queue + 1] = other
      end
    end
    head = head + 1
  end
  reached = reached + head
end
print(reached)
