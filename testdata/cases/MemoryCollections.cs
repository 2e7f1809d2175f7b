using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Collections.ObjectModel;
using System.IO;
using System.Linq;
using System.Threading;

namespace Lab.Memory
{
    class Values
    {
        public DateTime When = new DateTime(2021, 2, 3, 4, 5, 6, DateTimeKind.Utc);
        public TimeSpan Lasting = TimeSpan.FromMinutes(90);
        public Guid Id = new Guid("00112233-4455-6677-8899-aabbccddeeff");
        public decimal Price = -12345678901234567890.05m;
        public int? Some = 7, None = null;
        public FileShare Access = FileShare.Read | FileShare.Delete;

        [Case("values")]
        static void Keep() => Program.Kept = new Values();
    }

    // Every collection holds the numbers 10 to 99, after it has lost others, wrapped around or grown.
    class Shelf
    {
        static IEnumerable<int> All => Enumerable.Range(0, 100);
        static IEnumerable<int> Lost => All.Take(10);
        static IEnumerable<int> Kept => All.Skip(10);

        public List<int> List = All.ToList();
        public ArrayList ArrayList = new ArrayList(Kept.ToList());
        public ObservableCollection<int> Observable = new ObservableCollection<int>(Kept);
        public LinkedList<int> LinkedList = new LinkedList<int>(Kept);
        public Stack<int> Stack = new Stack<int>(Kept.Reverse());
        public ConcurrentStack<int> ConcurrentStack = new ConcurrentStack<int>(Kept.Reverse());
        public Queue<int> Queue = new Queue<int>(All.Take(92));
        public ConcurrentQueue<int> ConcurrentQueue = new ConcurrentQueue<int>();
        public BlockingCollection<int> Blocking = new BlockingCollection<int>(500);
        public ConcurrentBag<int> Bag = new ConcurrentBag<int>(Kept.Take(40));
        public HashSet<int> Set = new HashSet<int>(All);
        public SortedSet<int> SortedSet = new SortedSet<int>(Kept);
        public Dictionary<int, string> Dictionary = All.ToDictionary(i => i, i => "v" + i);
        public ConcurrentDictionary<int, string> ConcurrentDictionary;
        public SortedDictionary<int, string> SortedDictionary;
        public SortedList<int, string> SortedList;
        public Hashtable Hashtable;
        public object UnboundedChannel, SingleReaderChannel, BoundedChannel;
        public Action Handlers;
        public CancellationTokenSource Source = new CancellationTokenSource();

        [Case("collections")]
        static void Fill() => Program.Kept = new Shelf();

        Shelf()
        {
            ConcurrentDictionary = new ConcurrentDictionary<int, string>(Dictionary);
            SortedDictionary = new SortedDictionary<int, string>(Dictionary);
            SortedList = new SortedList<int, string>(Dictionary);
            Hashtable = new Hashtable(Dictionary);
            foreach (int i in All)
            {
                ConcurrentQueue.Enqueue(i);
                Blocking.Add(i);
            }
            foreach (int i in Lost)
            {
                List.Remove(i);
                Queue.Dequeue();
                ConcurrentQueue.TryDequeue(out _);
                Blocking.Take();
                Set.Remove(i);
                Dictionary.Remove(i);
                ConcurrentDictionary.TryRemove(i, out _);
                SortedDictionary.Remove(i);
                SortedList.Remove(i);
                Hashtable.Remove(i);
            }
            foreach (int i in All.Skip(92)) Queue.Enqueue(i);
            var other = new Thread(() => Kept.Skip(40).ToList().ForEach(Bag.Add));
            other.Start();
            other.Join();
            if (Channels.Exist)
            {
                UnboundedChannel = Channels.Of(Kept, Channels.Unbounded<int>(false));
                SingleReaderChannel = Channels.Of(Kept, Channels.Unbounded<int>(true));
                BoundedChannel = Channels.Of(Kept, Channels.Bounded<int>(500));
            }
            foreach (int i in Kept) Handlers += new Listener(1).OnShutdown;
            var registrations = All.Select(i => Source.Token.Register(_ => { }, i)).ToList();
            foreach (int i in Lost) registrations[i].Dispose();
        }
    }
}
