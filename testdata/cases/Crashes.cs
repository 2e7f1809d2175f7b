using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Lab
{
    class LedgerException : Exception
    {
        public LedgerException(string message) : base(message) => HResult = unchecked((int)0x80041234);
    }

    // Each crash happens off the main thread, which sleeps and never prints READY.
    static unsafe class Ledger
    {
        [DllImport("libc")] static extern IntPtr strlen(IntPtr text);
        [DllImport("libc")] static extern void abort();
        [DllImport("libc")] static extern void free(IntPtr block);

        [Case("crash-by")]
        static void CrashBy(string how)
        {
            switch (how)
            {
                case "pool": ThreadPool.QueueUserWorkItem(_ => Post(1)); break;
                case "timer": Program.Kept = new Timer(_ => Post(2), null, 1, -1); break;
                case "async-void": PostLater(); break;
                case "aggregate": Program.Run("batch", () => Task.WaitAll(Task.Run(() => Post(3)), Task.Run(() => Post(4)))); break;
                case "null": Program.Run("reader", () => Balance(null)); break;
                case "fail-fast": Program.Run("guard", GiveUp); break;
                case "segv": Program.Run("interop", Measure); break;
                case "abort": Program.Run("interop", Abort); break;
                case "double-free": Program.Run("interop", Release); break;
                case "wild-write": Program.Run("unsafe", Poke); break;
                case "recursion": new Thread(() => Walk(0), 256 * 1024).Start(); break;
                case "stackalloc": new Thread(() => Scratch(1 << 22), 256 * 1024).Start(); break;
                case "huge-array": Program.Run("export", () => Export(int.MaxValue)); break;
            }
            Thread.Sleep(Timeout.Infinite);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        public static void Post(int entry) => throw new LedgerException("entry " + entry + " does not balance");

        static void PostLater() => LedgerJobs.Run();

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Balance(Row row) => row.Country.Length;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void GiveUp() { Environment.FailFast("the ledger is inconsistent"); GC.KeepAlive(null); }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Measure() { strlen((IntPtr)0x40); GC.KeepAlive(null); }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Abort() { abort(); GC.KeepAlive(null); }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Release() { var block = Marshal.AllocHGlobal(24); free(block); free(block); GC.KeepAlive(null); }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Poke() => *(int*)0x123456789000 = 1;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Walk(int depth) => Walk(depth + 1) + 1;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Scratch(int size) { byte* buffer = stackalloc byte[size]; return buffer[size / 2]; }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Export(int rows) => Program.Kept = new long[rows];

        // Healthy: one exception caught long ago, one being handled, and deep but finite recursion.
        [Case("survivor")]
        static void Survivor()
        {
            Program.Run("caught", () => { try { Post(5); } catch (LedgerException) { } Thread.Sleep(Timeout.Infinite); });
            Program.Run("handling", () => { try { Post(6); } catch (LedgerException) { Thread.Sleep(Timeout.Infinite); } });
            Program.Run("deep", () => Descend(2000));
            Thread.Sleep(500);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Descend(int levels)
        {
            if (levels == 0) Thread.Sleep(Timeout.Infinite);
            return Descend(levels - 1) + 1;
        }

        // Exceptions thrown just now and dropped, or thrown long ago and kept in a log.
        [Case("exceptions")]
        static void Exceptions(string age = "fresh", int count = 2000)
        {
            var log = new List<Exception>();
            if (age == "fresh") GC.TryStartNoGCRegion(30 << 20);
            for (int i = 0; i < count; i++)
                try { Post(i); } catch (LedgerException e) { if (age == "logged") log.Add(e); }
            if (age == "fresh") Program.Ready();
            Program.Kept = log;
            GC.Collect();
        }

        // Unsafe code writes past the end of a buffer, into the next object.
        [Case("overrun")]
        static void Overrun(int excess = 24)
        {
            var buffers = new byte[50][];
            for (int i = 0; i < buffers.Length; i++) buffers[i] = new byte[64];
            Program.Kept = buffers;
            fixed (byte* start = buffers[20])
                for (int i = 0; i < 64 + excess; i++) start[i] = 0x41;
            Program.Ready();
        }
    }

    static class LedgerJobs
    {
        public static async void Run() { await Task.Yield(); Ledger.Post(7); }
    }
}
