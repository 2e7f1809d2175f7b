using System.Runtime.CompilerServices;
using System.Threading;

namespace Lab
{
    static class ThreadCases
    {
        // Several scenarios in one process, as "name:argument:argument+name".
        [Case("together")]
        static void Together(string scenarios)
        {
            foreach (string scenario in scenarios.Split('+')) CaseAttribute.Run(scenario.Split(':'));
        }

        // Parked threads, at eight different stack depths.
        [Case("threads")]
        static void Threads(int count = 200)
        {
            var parked = new CountdownEvent(count);
            for (int i = 0; i < count; i++)
            {
                int depth = i % 8;
                new Thread(() => Park(depth, parked), 256 * 1024) { Name = "parked-" + i, IsBackground = true }.Start();
            }
            parked.Wait();
            Thread.Sleep(200);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Park(int depth, CountdownEvent parked)
        {
            if (depth > 0) return Park(depth - 1, parked) + 1;
            parked.Signal();
            Thread.Sleep(Timeout.Infinite);
            return 0;
        }
    }
}
