using System;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Lab
{
    class InStatic { }
    class InGenericStatic { }
    class InStructStatic { }
    class InThreadStatic { }
    class InGenericThreadStatic { }
    class InCollectibleStatic { }

    static class Shelf<T>
    {
        public static object Item;
        [ThreadStatic] public static object Mine;
    }

    // One object behind each kind of static, and behind nothing else.
    static class Holders
    {
        static object Plain { get; set; }
        static Pair inStruct;
        [ThreadStatic] static object mine;

        [Case("roots")]
        static void EveryKindOfStatic()
        {
            var filled = new ManualResetEvent(false);
            Program.Run("filler", () => { Fill(); filled.Set(); Thread.Sleep(Timeout.Infinite); });
            filled.WaitOne();
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Fill()
        {
            Plain = new InStatic();
            inStruct.Extra = new InStructStatic();
            mine = new InThreadStatic();
            Shelf<Pair>.Item = new InGenericStatic();
            Shelf<string>.Mine = new InGenericThreadStatic();
        }

        // An instance keeps its collectible assembly loaded, and so that assembly's statics.
        // The emitting types are not in netstandard 2.0, so they are reached by reflection.
        [Case("collectible")]
        static void Collectible()
        {
            var maker = new Thread(() => Program.Kept = MakeCollectible());
            maker.Start();
            maker.Join();
        }

        static object MakeCollectible()
        {
            Type Emit(string name) => typeof(object).Assembly.GetType("System.Reflection.Emit." + name);
            object Call(object target, string name, params object[] arguments) =>
                target.GetType().InvokeMember(name, BindingFlags.InvokeMethod, null, target, arguments);

            object access = Enum.Parse(Emit("AssemblyBuilderAccess"), "RunAndCollect");
            object assembly = Emit("AssemblyBuilder").InvokeMember("DefineDynamicAssembly", BindingFlags.InvokeMethod, null, null, new[] { new AssemblyName("Plugin"), access });
            object builder = Call(Call(assembly, "DefineDynamicModule", "Plugin"), "DefineType", "Plugin.Entry", TypeAttributes.Public);
            Call(builder, "DefineField", "State", typeof(object), FieldAttributes.Public | FieldAttributes.Static);
            var type = (Type)Call(builder, "CreateType");
            type.GetField("State").SetValue(null, new InCollectibleStatic());
            return Activator.CreateInstance(type);
        }
    }
}
