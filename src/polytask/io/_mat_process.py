"""A script that runs SciPy on the MATLAB file at its standard input, and pickles the variables.

SciPy trusts a file's type codes and sizes: a damaged one can end the process or take all memory.
"""

import io
import pickle
import sys
from contextlib import suppress

from scipy.io import loadmat

if __name__ == "__main__":
    with suppress(ImportError, ValueError, OSError):  # Not every system can set a limit.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
    variables = loadmat(io.BytesIO(sys.stdin.buffer.read()), spmatrix=False)
    pickle.dump(variables, sys.stdout.buffer, protocol=5)
