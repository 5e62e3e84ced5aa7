// Keeps 100 MiB of objects, compiles some methods, and goes on allocating. For each file "ask" that
// appears it prints the runtime's own figures, and stops itself in the middle of that work.
using System;
using System.IO;
using System.Linq.Expressions;
using System.Runtime.InteropServices;

class BusyHeap
{
    const int StopSignal = 19;

    [DllImport("libc")]
    static extern int raise(int signal);

    static byte[] Block(int size)
    {
        var block = new byte[size];
        Array.Fill(block, (byte)1);
        return block;
    }

    static void Main()
    {
        var kept = new byte[100000][];
        var square = Expression.Parameter(typeof(int));
        var compiled = Expression.Lambda<Func<int, int>>(Expression.Multiply(square, square), square)
            .Compile();

        Console.WriteLine($"code 0x{Code():x}-0x{Code() + 1:x}");
        for (long i = 0; ; i++)
        {
            kept[i % kept.Length] = Block(1000 + compiled(2));
            if (i == 5 * kept.Length)
                Console.WriteLine("ready");
            if (i % 10000 != 0 || !File.Exists("ask"))
                continue;
            File.Delete("ask");
            GC.Collect();
            Console.WriteLine($"stats {{\"committed\": {GC.GetGCMemoryInfo().TotalCommittedBytes}}}");
            raise(StopSignal);
        }
    }

    // The address of a method that the JIT has compiled.
    static long Code()
    {
        var method = ((Func<int, byte[]>)Block).Method.MethodHandle;
        System.Runtime.CompilerServices.RuntimeHelpers.PrepareMethod(method);
        return (long)method.GetFunctionPointer();
    }
}
