from support.samples import answered

SLOW = [
    "aiobotocore",
    "aiohttp",
    "botocore",
    "nltk",
    "onnxruntime",
    "pandas",
    "prefect",
    "sacrebleu",
    "scipy",
    "xlsxwriter",
]
AT_EXIT = (
    f"import atexit, sys; atexit.register(lambda: print(*sys.modules.keys() & {SLOW}, sep=',', end='.'))"
)
METRIC = """
def typed(answer):
    import pandas as pd
    import pyarrow as pa

    return pa.array(pd.Series([answer], dtype="category")).type.id == pa.dictionary(pa.int8(), pa.string()).id
"""


def test_a_small_run_imports_no_slow_library_that_it_does_not_use(project):
    project.write(answered(3), ["rouge_l"])
    assert project.cli("run", "ragtide.toml", "--direct", before=AT_EXIT).splitlines()[-1] == "."


def test_pyarrow_knows_pandas_once_a_users_function_imports_it(project):
    project.file("own.py", METRIC)
    project.write(answered(2), ["typed"], dimensions={"typed": {"type": "python", "function": "own:typed"}})
    summary = project.cli("run", "ragtide.toml", "--direct", "--json", own_process=True)
    assert summary["metrics"]["typed"]["mean"] == 1
