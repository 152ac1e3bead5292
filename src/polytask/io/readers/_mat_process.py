"""A script that runs SciPy on the MATLAB file at its standard input, and pickles the variables.

SciPy trusts a file's type codes and sizes: a damaged one can end the process or take all memory.
"""

import gc
import io
import os
import pickle
import sys
from contextlib import suppress

if __name__ == "__main__":
    gc.disable()  # Collecting, and tidying up at exit, would take longer than most files do.
    from scipy.io import loadmat

    with suppress(ImportError, ValueError, OSError):  # Not every system can set a limit.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
    variables = loadmat(io.BytesIO(sys.stdin.buffer.read()), spmatrix=False)
    pickle.dump(variables, sys.stdout.buffer, protocol=5)
    sys.stdout.buffer.flush()
    os._exit(0)
