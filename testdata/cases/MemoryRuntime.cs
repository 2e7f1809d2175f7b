// Memory that the runtime holds for the application: pins, holes, threads and assemblies.
using System;
using System.Collections.Generic;
using System.IO;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Threading;
using System.Xml.Serialization;

namespace Lab.Memory
{
    class Frame
    {
        public readonly byte[] Pixels = new byte[2000];
        public GCHandle Pin;
    }

    unsafe class Transfer
    {
        readonly byte[] buffer = new byte[2000];
        NativeOverlapped* pending;
        public void Begin() => pending = new Overlapped().UnsafePack(OnDone, buffer);
        public void End() => Overlapped.Free(pending);
        void OnDone(uint error, uint bytes, NativeOverlapped* overlapped) => End();
    }

    class Client
    {
        public Client() => new Thread(Poll, 256 * 1024) { IsBackground = true }.Start();
        // Not a tail call, which optimised code would leave no frame for.
        void Poll() { Thread.Sleep(Timeout.Infinite); GC.KeepAlive(this); }
    }

    public class Invoice { public int Number; }

    static class RuntimeCases
    {
        static readonly List<Frame> Frames = new List<Frame>();
        static readonly List<Transfer> Transfers = new List<Transfer>();

        // `gap` bytes of garbage lie between neighbouring pins.
        [Case("pins")]
        static void Pins(string shape = "kept", int count = 1500, int gap = 0)
        {
            var garbage = new List<byte[]>();
            for (int i = 0; i < count; i++)
            {
                var frame = new Frame();
                frame.Pin = GCHandle.Alloc(frame.Pixels, GCHandleType.Pinned);
                if (shape == "freed") frame.Pin.Free();
                if (shape != "lost") Frames.Add(frame);
                garbage.Add(new byte[gap]);
            }
            garbage.Clear();
            GC.Collect(2, GCCollectionMode.Forced, true, true);
        }

        [Case("overlapped")]
        static void Overlapped(string shape = "pending", int count = 1500)
        {
            for (int i = 0; i < count; i++)
            {
                var transfer = new Transfer();
                transfer.Begin();
                if (shape == "done") transfer.End();
                Transfers.Add(transfer);
            }
        }

        // One gap that any allocation can reuse is not fragmentation.
        [Case("large-gap")]
        static void LargeGap()
        {
            var arrays = new List<byte[]>();
            for (int i = 0; i < 2; i++) arrays.Add(new byte[i == 0 ? 100 << 20 : 90000]);
            arrays.RemoveAt(0);
            Program.Kept = arrays;
        }

        [Case("client-threads")]
        static void ClientThreads(int count = 220)
        {
            for (int i = 0; i < count; i++) new Client();
            Thread.Sleep(300);
        }

        [Case("assemblies")]
        static void Assemblies(string shape = "copies", int count = 25)
        {
            var image = File.ReadAllBytes(typeof(Invoice).Assembly.Location);
            for (int i = 0; i < count; i++)
            {
                if (shape == "copies") Assembly.Load(image);
                else if (shape == "serializers") new XmlSerializer(typeof(Invoice), new XmlRootAttribute("invoice"));
                else new XmlSerializer(typeof(Invoice));
            }
        }
    }
}
