// Runs a chain on a file of float32 rows, through librowpipe, and prints the result as CSV.
//
//     mcs Rowpipe.cs
//     mono Rowpipe.exe CHAIN FILE ROW_LENGTH [ADDRESS]
using System;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;

public sealed class RowpipeException : Exception
{
    public int Code { get; } // a rowpipe_code

    internal RowpipeException(int code, string message) : base(message) => Code = code;
}

/// <summary>A connection to rowpiped, for one thread at a time.</summary>
public sealed class Rowpipe : IDisposable
{
    readonly Connection connection;

    /// <summary>With no address, it goes to $ROWPIPE_ADDRESS, or else to the user's own daemon.</summary>
    public Rowpipe(string address = null)
    {
        var options = new ConnectOptions { Size = (UIntPtr)Marshal.SizeOf<ConnectOptions>(), Address = address };
        connection = rowpipe_connect(ref options, out Error error);
        if (connection.IsInvalid)
            throw new RowpipeException(error.Code, error.Message);
    }

    public void Dispose() => connection.Dispose();

    /// <summary>Gives a row for each input row, or one under a total, and the columns' names if they have any.</summary>
    public float[,] Run(string chain, float[,] rows, out string[] columns)
    {
        GCHandle pinned = GCHandle.Alloc(rows, GCHandleType.Pinned); // so the library reads it where it lies
        IntPtr handle = IntPtr.Zero;
        try {
            var input = new NativeArray { Data = pinned.AddrOfPinnedObject(), Type = F32, Rank = 2 };
            input.Shape = new long[] { rows.GetLength(0), rows.GetLength(1), 0, 0, 0, 0, 0, 0 };
            handle = rowpipe_run(connection, chain, ref input, -1, IntPtr.Zero, out Error error);
            if (handle == IntPtr.Zero)
                throw new RowpipeException(error.Code, error.Message);

            Result result = Marshal.PtrToStructure<Result>(handle);
            if (result.Array.Type != F32)
                throw new NotSupportedException("the result is complex: end the chain with abs, phase, real or imag");
            columns = Enumerable.Range(0, (int)result.ColumnCount)
                .Select(i => Marshal.PtrToStringAnsi(Marshal.ReadIntPtr(result.Columns, i * IntPtr.Size))).ToArray();
            long bytes = rowpipe_array_bytes(ref result.Array);
            var values = new float[bytes / sizeof(float) / result.RowLength, result.RowLength];
            memcpy(values, result.Array.Data, (UIntPtr)bytes);
            return values;
        } finally {
            rowpipe_result_free(handle);
            pinned.Free();
        }
    }

    // ---- From rowpipe.h. Options carry their size and results grow at their end, so a struct may stop early. ----

    const string Library = "librowpipe.so.0";
    const int F32 = 11;

#pragma warning disable 649 // the library fills these fields
    struct Error
    {
        public int Code;
        [MarshalAs(UnmanagedType.ByValTStr, SizeConst = 512)] public string Message;
    }

    struct ConnectOptions
    {
        public UIntPtr Size;
        public string Address;
    }

    struct NativeArray
    {
        public IntPtr Data;
        public int Type, Rank;
        [MarshalAs(UnmanagedType.ByValArray, SizeConst = 8)] public long[] Shape;
        [MarshalAs(UnmanagedType.U1)] public bool Fortran;
    }

    struct Result
    {
        public NativeArray Array;
        public long RowLength;
        public double Start, Step;
        public IntPtr Columns;
        public UIntPtr ColumnCount;
    }

    sealed class Connection : SafeHandle
    {
        public Connection() : base(IntPtr.Zero, ownsHandle: true) { }

        public override bool IsInvalid => handle == IntPtr.Zero;

        protected override bool ReleaseHandle()
        {
            rowpipe_close(handle);
            return true;
        }
    }

    [DllImport(Library)] static extern Connection rowpipe_connect(ref ConnectOptions options, out Error error);
    [DllImport(Library)] static extern void rowpipe_close(IntPtr connection);
    [DllImport(Library)] static extern long rowpipe_array_bytes(ref NativeArray array);
    [DllImport(Library)] static extern void rowpipe_result_free(IntPtr result);
    [DllImport(Library)] static extern IntPtr rowpipe_run(
        Connection connection, string chain, ref NativeArray input, int axis, IntPtr options, out Error error);
    [DllImport("libc")] static extern IntPtr memcpy([Out] float[,] to, IntPtr from, UIntPtr size);
}

static class Program
{
    static float[,] ReadRows(string path, int length)
    {
        byte[] bytes = File.ReadAllBytes(path);
        if (length < 1 || bytes.Length % (sizeof(float) * (long)length) != 0)
            throw new InvalidDataException($"{path} does not hold whole rows of {length} float32 samples");
        var rows = new float[bytes.Length / sizeof(float) / length, length];
        Buffer.BlockCopy(bytes, 0, rows, 0, bytes.Length);
        return rows;
    }

    static void Print(string[] columns, float[,] values)
    {
        if (columns.Length > 0)
            Console.WriteLine(string.Join(",", columns));
        for (int row = 0; row < values.GetLength(0); row++)
            Console.WriteLine(string.Join(",", Enumerable.Range(0, values.GetLength(1))
                .Select(column => values[row, column].ToString("G9", CultureInfo.InvariantCulture))));
    }

    static int Main(string[] args)
    {
        if (args.Length < 3 || args.Length > 4 || !int.TryParse(args[2], out int length)) {
            Console.Error.WriteLine("usage: Rowpipe.exe CHAIN FILE ROW_LENGTH [ADDRESS]");
            return 2;
        }
        try {
            using (var pipe = new Rowpipe(args.ElementAtOrDefault(3))) {
                float[,] values = pipe.Run(args[0], ReadRows(args[1], length), out string[] columns);
                Print(columns, values);
            }
            return 0;
        } catch (Exception failure) {
            Console.Error.WriteLine($"Rowpipe.exe: {failure.Message}");
            return 1;
        }
    }
}
