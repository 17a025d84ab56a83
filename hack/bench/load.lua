-- For wrk: posts the review in the given file, with a new number for each @@@@@@@@ in it.
local pieces, threads = {}, {}
local number
unpatched = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local body = io.open(args[1]):read("*a")
  local text = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  for piece in (text .. "@@@@@@@@"):gmatch("(.-)@@@@@@@@") do
    table.insert(pieces, piece)
  end
  number = tonumber(args[2])
end

function request()
  number = number + 1
  return table.concat(pieces, string.format("%08d", number))
end

function response(status, headers, body)
  if status ~= 200 or not body:find('"patch"', 1, true) then
    unpatched = unpatched + 1
  end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, summary.duration, failed + threads[1]:get("unpatched"))
end
