using System;
using System.Linq;
using System.Reflection;

namespace Lab
{
    static class LoadingCases
    {
        // Keeps one instance of each of the comma-separated types of another assembly.
        [Case("load")]
        static void Load(string types, string path)
        {
            var assembly = Assembly.LoadFrom(path);
            Program.Kept = types.Split(',').Select(name => Activator.CreateInstance(assembly.GetType(name))).ToArray();
        }
    }
}
