using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Lab
{
    static class Billing
    {
        static readonly TaskCompletionSource<int> Rate = new TaskCompletionSource<int>();
        static readonly SemaphoreSlim Throttle = new SemaphoreSlim(1);

        // Pool workers that block in one way, with more work queued behind them.
        [Case("pool-blocked")]
        static void PoolBlocked(string how = "wait", int items = 200, int workers = 12)
        {
            ThreadPool.SetMinThreads(workers, workers);
            ThreadPool.SetMaxThreads(workers, workers);
            for (int i = 0; i < items; i++) ThreadPool.QueueUserWorkItem(_ => Charge(how));
            Thread.Sleep(1500);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Charge(string how)
        {
            switch (how)
            {
                case "wait": ConvertAsync().Wait(); break;
                case "get-result": ConvertAsync().ConfigureAwait(false).GetAwaiter().GetResult(); break;
                case "wait-all": Task.WaitAll(ConvertAsync(), ConvertAsync()); break;
                case "sleep": Thread.Sleep(Timeout.Infinite); break;
                case "lock": lock (Rate) Thread.Sleep(Timeout.Infinite); break;
            }
            GC.KeepAlive(how);
        }

        static async Task<int> ConvertAsync() => await FetchRateAsync() * 2;
        static async Task<int> FetchRateAsync() => await Rate.Task;

        // Healthy: threads of the program's own that wait for tasks.
        [Case("dedicated-waiters")]
        static void DedicatedWaiters(int count = 12)
        {
            for (int i = 0; i < count; i++) Program.Run("waiter-" + i, () => Charge("wait"));
            Thread.Sleep(500);
        }

        // A thread blocks on a task whose continuation is posted to that same thread, unless it is "free".
        [Case("context-wait")]
        static void ContextWait(string continuation = "captured")
        {
            Program.Run("pump", () =>
            {
                SynchronizationContext.SetSynchronizationContext(new PumpContext());
                OnClick(continuation == "captured");
            });
            Thread.Sleep(1000);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int OnClick(bool captured) => LoadAsync(captured).Result + 1;

        static async Task<int> LoadAsync(bool captured)
        {
            if (captured) await Task.Delay(50);
            else await Task.Delay(Timeout.Infinite).ConfigureAwait(false);
            return 1;
        }

        // Await chains that end at one semaphore, at one task, at their own delays, or at either.
        [Case("async-chains")]
        static void AsyncChains(string end = "semaphore", int count = 300)
        {
            Throttle.Wait();
            var requests = new List<Task>();
            for (int i = 0; i < count; i++) requests.Add(HandleAsync(end));
            Program.Kept = requests;
        }

        static async Task HandleAsync(string end) => await InvoiceAsync(end);

        static async Task InvoiceAsync(string end)
        {
            if (end == "semaphore") await Throttle.WaitAsync();
            else if (end == "timed-semaphore") await Throttle.WaitAsync(3600000);
            else if (end == "task") await Rate.Task;
            else if (end == "race") await Task.WhenAny(Rate.Task, Task.Delay(3600000));
            else await Task.Delay(3600000);
        }
    }

    class PumpContext : SynchronizationContext
    {
        readonly ConcurrentQueue<Tuple<SendOrPostCallback, object>> posted = new ConcurrentQueue<Tuple<SendOrPostCallback, object>>();
        public override void Post(SendOrPostCallback callback, object state) => posted.Enqueue(Tuple.Create(callback, state));
    }

    // Every peer here is a loopback listener of this process that never answers.
    static class Gateway
    {
        static TcpListener silent;

        static IPEndPoint Listen()
        {
            silent = new TcpListener(IPAddress.Loopback, 0);
            silent.Start(500);
            return (IPEndPoint)silent.LocalEndpoint;
        }

        [Case("socket-reads")]
        static void SocketReads(int count = 12, string on = "pool")
        {
            var peer = Listen();
            ThreadPool.SetMinThreads(count, count);
            for (int i = 0; i < count; i++)
                if (on == "pool") Task.Run(() => Quote(peer));
                else Program.Run("client-" + i, () => Quote(peer));
            Thread.Sleep(1500);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Quote(IPEndPoint peer)
        {
            using (var client = new TcpClient())
            {
                client.Connect(peer);
                client.GetStream().Read(new byte[16], 0, 16);
            }
        }

        // Healthy: accept loops.
        [Case("socket-accepts")]
        static void SocketAccepts(int count = 12)
        {
            Listen();
            for (int i = 0; i < count; i++) Program.Run("acceptor-" + i, () => silent.AcceptSocket());
            Thread.Sleep(700);
        }

        [Case("http-pool")]
        static void HttpPool(int requests = 20, int limit = 2)
        {
            var handler = new HttpClientHandler { MaxConnectionsPerServer = limit, UseProxy = false };
            var client = new HttpClient(handler) { Timeout = Timeout.InfiniteTimeSpan };
            string url = "http://" + Listen();
            var pending = new List<Task>();
            for (int i = 0; i < requests; i++) pending.Add(CallAsync(client, url));
            Program.Kept = Tuple.Create(client, pending);
            Thread.Sleep(2000);
        }

        static async Task CallAsync(HttpClient client, string url) => await client.GetAsync(url);
    }
}
