-- For wrk: writes its figures to load.json. With no other hook, wrk runs at its full speed.

---@param summary {requests: integer, duration: integer, errors: table<string, integer>}
---@param latency {percentile: fun(self, percent: number): integer} in microseconds
function done(summary, latency)
    local errors = 0
    for _, count in pairs(summary.errors) do
        errors = errors + count
    end
    local file = assert(io.open("load.json", "w"))
    file:write(string.format('{"requests": %d, "seconds": %f, "p99_seconds": %f, "errors": %d}\n',
        summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e6, errors))
    file:close()
end
