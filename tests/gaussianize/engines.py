"""The programs that run our exports. Each starts once, and gives a table for each job.

A program reads the job's CSV as its users would: with the types that it guesses, or as text.
"""

import csv
import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.formula.translate import Translator

from gaussianize import export_fit
from gaussianize.export.code import input_columns
from gaussianize.export.excel import sheet_rows
from gaussianize.io.tables.write import save_sheet


@dataclass
class Job:
    name: str
    model: object
    inverse: bool
    file: Path
    expected: pd.DataFrame
    as_text: bool = False
    codes: dict = field(default_factory=dict)
    """The exports so far, which three engines and a job's copy as text have in common."""

    def code(self, language):
        if language not in self.codes:
            self.codes[language] = export_fit(
                self.model, language, inverse=self.inverse, table="data"
            )
        return self.codes[language]

    def read(self):
        options = {"dtype": str} if self.as_text else {"na_values": ""}
        return pd.read_csv(self.file, keep_default_na=False, **options)

    def with_numbers(self):
        """The table with only its batches as text, for programs that keep text from arithmetic."""
        return self.read().assign(**replace(self, as_text=False).read()[list(self.expected)])


def program(name, *folders):
    if not (path := shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))):
        pytest.skip(f"needs {name} on the PATH")
    return path


def run(*command, **options):
    text = {"encoding": "utf-8", "errors": "replace"}
    done = subprocess.run(command, capture_output=True, timeout=300, **text, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def in_numpy(jobs, folder):
    for job in jobs:
        exec(job.code("python"), names := {})
        yield pd.DataFrame(names["inverse_" * job.inverse + "transform"](job.read()))


def in_sqlite(jobs, folder):
    """As text, the table is what `.import --csv` makes: an empty cell is '', and not NULL."""
    for job in jobs:
        with closing(sqlite3.connect(":memory:")) as database:
            job.read().to_sql("data", database, index=False)
            yield pd.read_sql(job.code("sql"), database)


def in_duckdb(jobs, folder):
    with duckdb.connect(config={"threads": 1}) as database:
        for job in jobs:
            options = {"header": True, "sep": ",", "quotechar": '"', "escapechar": '"'}
            texts = {name: "VARCHAR" for name in job.read() if name not in job.expected}
            options |= {"dtype": texts} if job.as_text and texts else {}
            database.read_csv(str(job.file), **options).create("data")
            yield database.sql(job.code("sql")).df()
            database.execute("DROP TABLE data")


@contextmanager
def postgresql():
    """Gives a function that runs a script, on a new server that has only a Unix socket."""
    folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    initdb, control, psql = (program(name, *folders) for name in ("initdb", "pg_ctl", "psql"))
    # The server will not run as root, and pytest's folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        owner = {"cwd": folder, "env": {"PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:
            shutil.chown(folder, owner.setdefault("user", "nobody"))
        data = f"--pgdata={folder}/data"
        run(initdb, data, "--no-sync", "--no-locale", "-EUTF8", "-Atrust", "-Utest", **owner)
        options = f"--options=-c listen_addresses= -c fsync=off -k '{folder}'"
        run(control, "start", data, "--log=log", options, **owner)
        client = [psql, "-h", folder, "-Utest", "-Xq", "-vON_ERROR_STOP=1", "--csv", "postgres"]
        try:
            yield lambda script: run(*client, input=script, env={"PGCLIENTENCODING": "UTF8"})
        finally:
            run(control, "stop", data, "--mode=immediate", **owner)


def in_postgresql(jobs, folder, *, psql):
    kinds = {"i": "bigint", "f": "double precision", "b": "boolean"}
    for job in jobs:
        columns = ", ".join(
            '"{}" {}'.format(name.replace('"', '""'), kinds.get(dtype.kind, "text"))
            for name, dtype in job.with_numbers().dtypes.items()
        )
        found = psql(
            f"CREATE TEMPORARY TABLE data ({columns});\n"
            f"\\copy data FROM '{job.file}' CSV HEADER\n{job.code('sql')};"
        )
        yield pd.read_csv(io.StringIO(found), skip_blank_lines=False)


def in_spark(jobs, folder, *, spark):
    for job in jobs:
        options = {"header": True, "multiLine": True, "escape": '"', "inferSchema": not job.as_text}
        spark.read.csv(str(job.file), **options).createOrReplaceTempView("data")
        found = spark.sql(job.code("spark"))
        yield pd.DataFrame(found.collect(), columns=found.columns)


def in_r(jobs, folder):
    script = ""
    for at, job in enumerate(jobs):
        classes = '"character"' if job.as_text else "NA"
        script += (
            f"{job.code('r')}\n"
            f'data <- read.csv("{job.file.as_posix()}", check.names = FALSE, encoding = "UTF-8",\n'
            f'  colClasses = {classes}, na.strings = "")\n'
            f"data <- {'un' * job.inverse}gaussianize(data)[seq_len({job.expected.shape[1]})]\n"
            f'write.table(data, "{at}.csv", sep = ",", row.names = FALSE, col.names = FALSE)\n'
        )
    (folder / "run.R").write_text(script, encoding="ascii")
    # Compiling a function would take far longer than running it once.
    options = {"cwd": folder, "env": os.environ | {"R_ENABLE_JIT": "0"}}
    run(program("Rscript"), "--vanilla", "--default-packages=stats,utils", "run.R", **options)
    for at, job in enumerate(jobs):
        yield pd.read_csv(folder / f"{at}.csv", names=list(job.expected))


def in_libreoffice(jobs, folder):
    office = program("soffice")
    for at, job in enumerate(jobs):
        save_sheet(sheet_rows(job.model, job.inverse), folder / f"{at}.xlsx", formulas=True)
        sheet, table = openpyxl.load_workbook(folder / f"{at}.xlsx").active, job.with_numbers()
        firsts = [cell for cell in sheet[2] if cell.data_type == "f"]
        formulas = {cell.column: Translator(cell.value, cell.coordinate) for cell in firsts}
        for row, values in enumerate(table.astype(object).itertuples(index=False), 2):
            for column, value in enumerate(values, 1):
                cell = sheet.cell(row, column, None if pd.isna(value) else value)
                cell.data_type = "s" if isinstance(value, str) else cell.data_type
            for column, formula in formulas.items():
                cell = sheet.cell(row, column, formula.translate_formula(row_delta=row - 2))
                cell.number_format = "0.00000000000000E+00"
        sheet.parent.save(folder / f"{at}.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    books = [f"{at}.xlsx" for at in range(len(jobs))]
    form = "csv:Text - txt - csv (StarCalc):44,34,76"  # Commas, double quotes and UTF-8.
    run(office, profile, "--headless", "--convert-to", form, *books, cwd=folder)
    for at, job in enumerate(jobs):
        with (folder / f"{at}.csv").open(encoding="utf-8", newline="") as file:
            cells = pd.DataFrame(csv.reader(file)).iloc[1:, len(input_columns(job.model)) :]
        cells = cells.iloc[: len(job.expected), : job.expected.shape[1]]
        yield cells.replace(["", "#N/A"], np.nan).set_axis(job.expected.columns, axis=1)
