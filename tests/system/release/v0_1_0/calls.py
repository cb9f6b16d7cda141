"""The inputs, and the calls whose results record.py has kept."""

import dataclasses
import gzip
import inspect
import io
import json
import shutil

import numpy as np
import scipy.io
import scipy.io.wavfile

from .. import today
from . import RECORDED

_random = np.random.RandomState(1)  # whose stream NumPy never changes
ROWS = _random.standard_normal((3, 16))
STACK = _random.randint(0, 60000, (8, 2, 3)).astype(np.uint16)
OPERANDS = {
    "row": _random.uniform(1, 2, 16),
    "beside": _random.standard_normal((3, 16)),
    "each": _random.uniform(1, 2, (3, 1)),
    "wave": np.exp(1j * _random.standard_normal(16)),
    "matrix": _random.standard_normal((16, 2)),
    "table": _random.standard_normal(5),
}

# Every operation with every option, on ROWS. Some are probably mistakes, but each had a result.
CHAINS = [
    "line",
    "spectrum | max",
    "DC|RFFT|Abs",
    "coords step=0.5 start=-2 | band -1:3 | peak",
    "coords | band :4 | band 2: | sum",
    "slice 1:-1:3",
    "slice :5 | slice 2: | mean",
    "rfft | keep 0.1:0.3 | irfft",
    "rfft n=20 | irfft n=19",
    "fft n=12 | ifft n=13 | conj",
    "fft | fftshift | band -0.2:0.2 | power",
    "fft | band -0.1:0.1",
    "fft | fftshift | ifft",
    "mul 1-0.5j | fft | ifft | imag",
    "detrend | std",
    "window hann | window hamming | window blackman",
    "window tukey | window tukey alpha=0.25",
    "mul 4 | unwrap | min",
    "matmul @matrix",
    "dot @row",
    "dot 2",
    "linfit | pick rms,slope",
    "coords step=2 start=1 | linfit x=coord intercept=yes",
    "coords step=2 | linfit x=index intercept=no",
    "linfit x=@beside weights=@row | pick slope",
    "coords step=80 | dc | rfft | slice 1:8 | phasefit",
    "rfft | slice 1:8 | phasefit weights=power range=positive | pick delay",
    "rfft | slice 1:8 | phasefit weights=magnitude around=2 range=centered",
    "rfft | slice 1:8 | phasefit weights=none",
    "add 5 | sub 1e-1 | mul -2 | div 3 | mulconj 1+2j | real",
    "add @row | sub @beside | div @each | mul @wave | phase",
    "mulconj @wave",
    "lut @table",
    "lut @table low=-1 high=2",
    "map -x^2 + 2^-1 * col / (row + 1) - pi",
    "map sin(x) + cos(x) + tan(x) + exp(x) + log(abs(x)) + log10(abs(x)) + sqrt(abs(x)) + floor(x)",
    "map min(x, 0) + max(x, 1) + atan2(x, col) + hypot(x, row)",
    "escape c=0.1",
    "escape c=-0.8+0.156j limit=9",
    "stencil 1,-1",
    "stencil 1,2,3 origin=1 edge=zero | stencil 0.5,0.25,2 origin=2 edge=nearest",
    "total",
    "linfit | total sum",
    "rfft | total mean",
    "mean | total mean",
    "slice 0:1 | dc",
]

TEXTS = {
    "comma.csv": "x,y,z\n1,2,4\n3,5,9\n",
    "european.csv": "1,5;2,25\n3,5;4,75\n",
    "titled.csv": "run 7\n0,1,2\n1.5,2,3\n4,5,6\n",
    "dated.csv": "day,a,b,c\n2024-01-01,1,2,3\n2024-01-02,4,5,7\n",
    "gap.txt": "1\n2\n\n4\n5\n",
    "tabs.txt": "1\t2\n3\t5\n",
    "spaces.txt": "1 2\n3 5\n",
    "bars.txt": "1|2\n3|5\n",
}

# Every command and flag, but for those of tokens and TLS, which test_configuration.py has.
COMMANDS = [
    "run linfit rows.npy --json",
    "run 'rfft | slice 1:3' rows.npy --json",
    "run 'coords step=2 start=3' rows.npy --json",
    "run mean stack.npy --axis 0 --precision f64 --deadline 100 --stripes 1 --limit 1MiB --json",
    "run mean rows.npy --axis=-2 --precision=f32 --json",
    "run 'sub @dark | max' stack.npy --axis 0 --with dark:u16:2x3=dark.raw --json",
    "run 'stencil 1,2' row.npy --json",
    "run sum headed.raw --shape 3x16 --dtype f64 --offset 5 --json",
    "run sum rows.npy.gz 'both.npz#rows' 'both.mat#scan.rows' sound.wav --json",
    "run sum frames --axis 0 --json",
    "run sum rows.npy missing.npy row.npy --json",
    "run sum rows.npy row.npy -o sums/ --output 'sums/{}.csv' --json",
    "run sum comma.csv tabs.txt spaces.txt bars.txt --json",
    "run sum european.csv --separator ';' --decimal , --json",
    "run sum titled.csv --skip-lines 2 --decimal . --json",
    "run sum dated.csv --separator , --columns 2-3 --json",
    "run sum dated.csv --separator , --columns 3- --json",
    "run sum dated.csv --separator , --columns 4 --json",
    "run sum tabs.txt --separator tab --json",
    "run sum spaces.txt --separator space --json",
    "run sum bars.txt --separator '|' --json",
    "run coords gap.txt --empty-rows skip --json",
    "run coords gap.txt --empty-rows nan --json",
    "info rows.npy both.npz both.mat sound.wav frames comma.csv --limit 1GiB --json",
    "info headed.raw --shape 3x16 --dtype f64 --offset 5 --json",
    "info dated.csv --separator , --decimal . --skip-lines 1 --columns 2- --empty-rows skip --json",
    "explain 'sub @beside | mul @r | stencil 1,2 | total' rows.npy --with beside=beside.npy --with r=row.npy --json",
    "explain 'dc | rfft | slice 30:40 | phasefit' --shape 128x40x30 --dtype u8 --axis 0 --precision f64 --json",
    "explain sum headed.raw --shape 3x16 --dtype f64 --offset 5 --limit 1KiB --json",
    "explain sum dated.csv --separator , --decimal . --skip-lines 1 --columns 2- --empty-rows nan --json",
    "ops rfft --json",
    "ops line --json",
    "status --json",
    "load line --shape 4x16 --jobs 3 --transport shm --json",
    "load 'mul @row' --shape 16x4 --axis 0 --dtype i16 --precision f64 --with row=row.npy --limit 1MiB"
    " --transport socket --connections 2 --jobs 4 --deadline 100 --json",
    "load dc --shape 4x16 --rate 1000 --seconds 0.05",
    "info rows.npy",
    "explain line rows.npy",
    "ops",
    "status",
    "--help",
    "--version",
    *(f"{command} --help" for command in ("run", "info", "explain", "ops", "gen", "status", "load")),
    "run -h",
    "run rftt rows.npy",
    "run 'rfft | unwrap' rows.npy",
    "run sum missing.npy",
    "run sum both.npz",
    "run sum rows.npy --no-such-flag",
    "run sum rows.npy.gz --limit 16B",
    "run sum rows.npy --connect unix:nobody",
    "status --connect unix:nobody",
]

# "The same seed gives the same data". Each writes made.npy, and may write delays.npy.
GENERATED = [
    "gen noise --shape 2x5 -o made.npy",
    "gen noise --shape 2x5 --dtype i16 --seed 7 --output made.npy",
    "gen zeros --shape 3 --dtype u8 -o made.npy",
    "gen grid --shape 3x4 -o made.npy",
    "gen fringes --shape 32x2 --axis 0 --dtype f64 --seed 1 --delays delays.npy -o made.npy",
]


@dataclasses.dataclass(frozen=True)
class Output:
    """A job whose result the release wrote in each of these formats."""

    arguments: str
    extensions: str
    values: np.ndarray
    columns: tuple[str, ...] = ()


def _lines(rows):
    x = np.arange(rows.shape[1])
    slope, intercept = np.polyfit(x, rows.T, 1)
    rms = (rows - slope[:, None] * x - intercept[:, None]).std(axis=1)
    return np.stack([slope, intercept, rms], axis=1)


EVERY_FORMAT = "npy mat h5 tif csv raw png"
OUTPUTS = {
    "spectra": Output("'coords step=0.5 | rfft | abs' rows.npy", EVERY_FORMAT, np.abs(np.fft.rfft(ROWS))),
    "named": Output("linfit rows.npy", EVERY_FORMAT, _lines(ROWS), ("slope", "intercept", "rms")),
    "complex": Output("rfft rows.npy", "npy mat h5 csv raw", np.fft.rfft(ROWS)),
    "fortran": Output("'mul 0.5' fortran.npy --axis 0", "npy mat hdf5 tiff csv bin", STACK * np.float32(0.5)),
    "means": Output("mean rows.npy", "npy mat h5 tif csv raw", ROWS.mean(axis=1)),
}


def write_inputs(folder):
    for name, array in (OPERANDS | {"stack": STACK, "fortran": np.asfortranarray(STACK)}).items():
        np.save(folder / f"{name}.npy", array)
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    np.save(folder / "rows.npy", ROWS)
    (folder / "rows.npy.gz").write_bytes(gzip.compress((folder / "rows.npy").read_bytes()))
    (folder / "headed.raw").write_bytes(b"title" + ROWS.tobytes())
    (folder / "dark.raw").write_bytes(STACK[0].tobytes())
    np.savez_compressed(folder / "both.npz", rows=ROWS, stack=STACK)
    scipy.io.savemat(folder / "both.mat", {"scan": {"rows": ROWS}, "stack": STACK, "title": "text"})
    scipy.io.wavfile.write(folder / "sound.wav", 8000, (1000 * ROWS.T).astype(np.int16))
    (folder / "frames").mkdir()
    for name in ("z2.tif", "z10.tif"):
        shutil.copyfile(RECORDED / "spectra.tif", folder / "frames" / name)


class Shell:
    """Runs `rowpipe` in a folder of inputs."""

    def __init__(self, folder, address):
        self.folder, self.address = folder, address

    def __call__(self, arguments, stdin=b""):
        return today.run(f"rowpipe {arguments}", self.folder, stdin, ROWPIPE_ADDRESS=self.address)

    def output(self, arguments, stdin=b""):
        done = self(arguments, stdin)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def array(self, arguments, stdin=b""):
        return np.load(io.BytesIO(self.output(f"run {arguments} -o -", stdin)))

    def chain(self, chain):
        operands = " ".join(f"--with {name}={name}.npy" for name in OPERANDS if f"@{name} " in f"{chain} ")
        return self.array(f"'{chain}' rows.npy {operands}")

    def command(self, arguments):
        done = self(arguments)
        lines = done.stdout.splitlines() if "--json" in arguments else []
        return {"status": done.returncode, "json": [json.loads(line) for line in lines]}

    def generate(self, arguments):
        self.output(arguments)
        names = [word for word in arguments.split() if word.endswith(".npy")]
        return {f"{arguments}: {name}": np.load(self.folder / name) for name in names}

    def write(self, name):
        output = OUTPUTS[name]
        files = [f"{name}.{extension}" for extension in output.extensions.split()]
        self.output(f"run {output.arguments} -o {' -o '.join(files)}")
        return [self.folder / file for file in files]


def parameters_of(function):
    """Each parameter's name, kind and default."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]
