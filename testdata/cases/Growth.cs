// A process that does one round of work each time it is asked, so that it can be dumped in between.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;

namespace Lab
{
    class Visit { public readonly byte[] Page = new byte[500]; }

    class VisitLog
    {
        public Queue<Visit> Recent { get; } = new Queue<Visit>();

        public void Record(int visits, int limit)
        {
            for (int i = 0; i < visits; i++)
            {
                Recent.Enqueue(new Visit());
                if (Recent.Count > limit) Recent.Dequeue();
            }
        }
    }

    static class Growth
    {
        static readonly VisitLog Log = new VisitLog();

        // Deleting the file asks for a round; it is back when the round is done.
        [Case("rounds")]
        static void Rounds(string what = "bounded", string file = "round") => Program.Run("rounds", () =>
        {
            for (; ; Thread.Sleep(20))
            {
                if (File.Exists(file)) continue;
                Work(what);
                GC.Collect();
                File.WriteAllText(file, "");
            }
        });

        static void Work(string what)
        {
            switch (what)
            {
                case "unbounded": Log.Record(3000, int.MaxValue); break;
                case "bounded": Log.Record(3000, 3000); break;
                case "filling": Log.Record(3000, 6000); break;
                case "threads":
                    for (int i = 0; i < 30; i++) Program.Run("forgotten", () => Thread.Sleep(Timeout.Infinite));
                    break;
                case "native":
                    var page = Enumerable.Repeat((byte)1, 100000).ToArray();
                    for (int i = 0; i < 400; i++) Marshal.Copy(page, 0, Marshal.AllocHGlobal(page.Length), page.Length);
                    break;
                default: throw new ArgumentException("unknown work " + what);
            }
        }
    }
}
