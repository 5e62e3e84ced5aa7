# Keeps a million objects and compiles some methods, and goes on allocating. At each SIGUSR1 it
# prints the runtime's own figures, and stops itself in the middle of that work.
$stdout.sync = true
JIT = defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled? && RUBY_VERSION >= "3.2"
kept = Array.new(1_000_000) { Object.new }
600.times do |i|
  eval("def work#{i}(x) = [x, x * #{i}, x.to_s].map { |y| y.hash }.sum")
  40.times { send("work#{i}", i) }
end
trap("USR1") do
  code = JIT ? RubyVM::YJIT.runtime_stats[:code_region_size] : "null"
  heap = GC.stat(:heap_allocated_pages) + (GC.stat[:heap_empty_pages] || 0)
  heap *= 1 << GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE].pred.bit_length
  puts %(stats {"heap": #{heap}, "code": #{code}})
  Process.kill("STOP", Process.pid)
end
puts "ready"
loop { kept[rand(kept.size)] = "x" * rand(100) }
