namespace Lab
{
    static class HugeArrayCases
    {
        // One object whose size does not fit 32 bits.
        [Case("huge-array")]
        static void HugeArray(int length = 540000000) => Program.Kept = new long[length];
    }
}
