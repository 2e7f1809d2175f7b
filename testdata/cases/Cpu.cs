using System;
using System.Collections.Generic;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

namespace Lab
{
    static class Planner
    {
        static volatile bool solved;

        [Case("spin")]
        static void Spin(int threads = 3)
        {
            for (int i = 0; i < threads; i++) Program.Run("solver-" + i, Solve);
            Thread.Sleep(300);
            Program.Ready();
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Solve() { for (long step = 0; !solved; step++) solved = step < 0; }

        // A pattern that backtracks without end on the "bad" input, and at once matches the other.
        [Case("regex")]
        static void Match(string input = "bad", string engine = "interpreted")
        {
            var pattern = new Regex(@"^(\w+\s?)+$", engine == "compiled" ? RegexOptions.Compiled : RegexOptions.None);
            string text = new string('a', 60) + (input == "bad" ? "!" : "");
            for (int i = 0; i < 2; i++)
                Program.Run("validator-" + i, () => { Validate(pattern, text); Thread.Sleep(Timeout.Infinite); });
            Program.Kept = pattern;
            Thread.Sleep(1000);
            Program.Ready();
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Validate(Regex pattern, string text) => pattern.IsMatch(text) ? 1 : 2;

        static readonly Dictionary<int, string> Routes = new Dictionary<int, string>();

        // Leaves the loop that two racing writers can leave, then has threads look through it.
        [Case("dictionary")]
        static void Lookups(string state = "looped")
        {
            for (int i = 0; i < 20; i++) Routes[i] = "route";
            Routes.Remove(3);
            Routes.Remove(4);
            if (state == "looped")
            {
                var entries = (Array)typeof(Dictionary<int, string>).GetField("_entries", BindingFlags.NonPublic | BindingFlags.Instance).GetValue(Routes);
                object entry = entries.GetValue(7);
                entry.GetType().GetField("next").SetValue(entry, 7);
                entries.SetValue(entry, 7);
            }
            Program.Run("router", () => { Route(); Thread.Sleep(Timeout.Infinite); });
            Thread.Sleep(300);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Route()
        {
            try { for (int key = 0; key < 500; key++) Routes.ContainsKey(key); }
            catch (InvalidOperationException e) { Program.Kept = e; }
        }

        // Pool workers allocate and collect without pause, beside a live heap of this many megabytes.
        [Case("allocation-storm")]
        static void AllocationStorm(int megabytes = 84)
        {
            var slots = new Node[megabytes * 1024 * 1024 / 256];
            for (int i = 0; i < slots.Length; i++) slots[i] = new Node { Payload = new byte[176] };
            Program.Kept = slots;
            Console.Write("");
            for (int i = 0; i < 4; i++) Task.Run(() => Replan(slots));
            Thread.Sleep(3000);
            Program.Ready();
        }

        static void Replan(Node[] slots)
        {
            for (long i = 0; ; i++)
            {
                slots[i * 7919 % slots.Length].Payload = new byte[176];
                if (i % 100 == 0) GC.Collect(2, GCCollectionMode.Forced, true, true);
            }
        }
    }
}
