// Stand-ins for libraries that do not run here. They have the originals' type, method and field
// names and nothing else of them, so a test on them shows only that those names are read.
using System.Collections;
using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Lab
{
    static class StandIns
    {
        [Case("sql-pool")]
        static void SqlPool(int waiters = 5, int idle = 0)
        {
            var pool = new System.Data.ProviderBase.DbConnectionPool(100, idle);
            Program.Kept = pool;
            for (int i = 0; i < waiters; i++) Program.Run("query-" + i, () => Query(pool));
            Thread.Sleep(500);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Query(System.Data.ProviderBase.DbConnectionPool pool) => pool.TryGetConnection() + 1;

        // A worker calls a UI thread that is blocked in a handler, or back in its message loop.
        [Case("ui")]
        static void Ui(string state = "blocked")
        {
            var form = new System.Windows.Forms.Control();
            Program.Run("ui", () => form.RunMessageLoop(() => { if (state == "blocked") Save(); }));
            Program.Run("worker", () => ShowProgress(form));
            Thread.Sleep(500);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static bool Save() => !new ManualResetEvent(false).WaitOne();

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int ShowProgress(System.Windows.Forms.Control form) => form.MarshaledInvoke() + 1;
    }
}

namespace System.Data.ProviderBase
{
    class DbConnectionPoolGroupOptions { public int _maxPoolSize; }

    class DbConnectionPool
    {
        public readonly DbConnectionPoolGroupOptions _connectionPoolGroupOptions;
        public readonly ConcurrentStack<object> _stackNew = new ConcurrentStack<object>(), _stackOld = new ConcurrentStack<object>();
        public int _totalObjects, _waitCount;

        public DbConnectionPool(int size, int idle)
        {
            _connectionPoolGroupOptions = new DbConnectionPoolGroupOptions { _maxPoolSize = size };
            _totalObjects = size;
            for (int i = 0; i < idle; i++) _stackNew.Push(new object());
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        public int TryGetConnection()
        {
            Interlocked.Increment(ref _waitCount);
            return WaitHandle.WaitAny(new WaitHandle[] { new Semaphore(0, 1) }) + 1;
        }
    }
}

namespace System.Windows.Forms
{
    class Control
    {
        readonly Queue _threadCallbackList = new Queue();

        [DllImport("libc")] static extern int pause();

        [MethodImpl(MethodImplOptions.NoInlining)]
        public void RunMessageLoop(Action handler)
        {
            handler();
            while (true) pause();
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        public int MarshaledInvoke()
        {
            _threadCallbackList.Enqueue(new object());
            return new ManualResetEvent(false).WaitOne() ? 1 : 0;
        }
    }
}
