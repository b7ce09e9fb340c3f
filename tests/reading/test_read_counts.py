"""Count tables and sample sheets, as programs write them and as people save them."""

import gzip
import os
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import dense
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

import sc_wrench as sw

pytestmark = pytest.mark.filterwarnings("error")

IDS = ["007", "101", "s 3", "s4"]
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(400, (6, 4)), ["001", "002", "NA", "g#4", "g5", "g6"], IDS)
LINEAGE = "k__Bacteria; p__Firmicutes; c__; o__; f__; g__Blautia; s__"
SHEET = "name\tdiet\tage\ns4\tfat\t4\n007\tchow\t1\n101\tchow\t2\ns 3\tfat\tNA\n"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(frame, corner="#OTU ID", sep="\t", **options):
    return frame.to_csv(sep=sep, index_label=corner, lineterminator="\n", **options)


def read(table, sheet=SHEET, **options):
    for name, content in {"table.txt": table, "sheet.txt": sheet}.items():
        Path(name).write_bytes((content or "").encode())
    return sw.read_counts("table.txt", metadata=sheet and "sheet.txt", **options)


def assert_is_clean(adata):
    assert (adata.obs_names.tolist(), adata.var_names.tolist()) == (IDS, list(COUNTS.index))
    np.testing.assert_array_equal(dense(adata.X), COUNTS.T)
    assert adata.X.dtype == np.int32
    assert adata.obs["diet"].tolist() == ["chow", "chow", "fat", "fat"]
    np.testing.assert_array_equal(adata.obs["age"], [1, 2, np.nan, 4])


SAVED = {
    "as it is": lambda table: table,
    "comments": lambda table: f'# made with "x\n# on 5 May, 2020\n{table}# the end\n',
    "title": lambda table: f"My study\t\t\n\nExported\tMonday\n\t\t\n{table}",
    "Windows": lambda table: "\ufeff" + table.replace("\n", "\r\n"),
    "old Mac": lambda table: table.replace("\n", "\r"),
    "commas": lambda table: table.replace("\t", ","),
    "a title with commas": lambda table: "Mice, run 2, May, 2020, all\n" + table.replace("\t", ","),
    "semicolons": lambda table: table.replace("\t", ";"),
    "empty rows": lambda table: table.replace("\n", "\n\n \n\t\t\n", 2),
    "trailing separator": lambda table: table.replace("\n", "\t\n"),
    "blanks": lambda table: table.replace("\t", " \t "),
    "quotes": lambda table: '"' + table.replace("\t", '"\t"').replace("\n", '"\n"')[:-1],
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(
    "table", [text(COUNTS), text(COUNTS, ""), text(COUNTS.T, "name")], ids=["QIIME", "CSV", "rows"]
)
def test_however_the_files_were_saved(table, save):
    assert_is_clean(read(save(table), save(SHEET)))


@pytest.mark.parametrize("sep", ["\t", " "])
@pytest.mark.parametrize("frame", [COUNTS, COUNTS.T])
def test_r_writes_no_name_above_the_ids(frame, sep):
    assert_is_clean(read(text(frame, False, sep, quoting=2), SHEET.removeprefix("name\t")))


def test_compressed_files_and_other_encodings():
    Path("table.tsv.gz").write_bytes(gzip.compress(text(COUNTS).encode("utf-16")))
    Path("sheet.tsv").write_bytes(SHEET.encode("utf-16"))
    assert_is_clean(sw.read_counts(Path("table.tsv.gz"), "sheet.tsv", encoding="utf-16"))
    with pytest.raises(ValueError, match="`encoding=`"):
        sw.read_counts("table.tsv.gz", "sheet.tsv")


@pytest.mark.parametrize(
    "table",
    [COUNTS, COUNTS.T, COUNTS.reset_index(), COUNTS.astype(str), COUNTS.astype("Int64"), COUNTS.astype("Sparse[int]")],
)
def test_data_frames(table):
    sheet = pd.DataFrame({"diet": ["chow", "chow", "fat", "fat"], "age": [1, 2, None, 4]}, ["007", 101, "s 3", "s4"])
    before = table.copy()
    for metadata in (sheet[::-1], sheet.reset_index(names="tube").iloc[::-1, ::-1]):
        assert_is_clean(sw.read_counts(table, metadata))
    pd.testing.assert_frame_equal(table, before)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(1, 8),
    st.integers(1, 12),
    st.booleans(),
    st.sampled_from([0.1, 3, 250, 1e5, 3e9]),
    st.sampled_from("\t,;"),
)
def test_numbered_samples_and_features_come_back(n_samples, n_features, in_rows, mean, sep):
    counts = np.random.default_rng(0).poisson(mean, (n_samples, n_features))
    frame = pd.DataFrame(counts, range(1, n_samples + 1), range(1, n_features + 1))
    table = text(frame, "sample", sep) if in_rows else text(frame.T, "gene", sep)
    adata = read(table, text(frame[[]].assign(arm="a"), "sample", sep))
    np.testing.assert_array_equal(dense(adata.X), counts)
    assert sparse.issparse(adata.X) == (np.mean(counts == 0) > 0.5)


@pytest.mark.parametrize("sheet", [SHEET, None])
def test_annotation_goes_to_var_and_lineages_into_ranks(sheet):
    adata = read(text(COUNTS.assign(Confidence=0.9, taxonomy=LINEAGE, note=["x", *[None] * 5])), sheet)
    assert adata.obs_names.tolist() == IDS
    adata.write_h5ad("read.h5ad")
    first = ad.read_h5ad("read.h5ad").var.iloc[0].dropna().to_dict()
    ranks = {"kingdom": "Bacteria", "phylum": "Firmicutes", "genus": "Blautia"}
    assert first == {"Confidence": 0.9, "taxonomy": LINEAGE, "note": "x", **ranks}


@pytest.mark.parametrize("annotation", [["Chr", "Start", "End", "Strand", "Length"], ["Chr", "Length"]])
def test_featurecounts(annotation):
    genes = pd.DataFrame({"Chr": "1;1", "Start": 1, "End": 20, "Strand": "+;+", "Length": 17}, COUNTS.index)
    files = COUNTS.set_axis(["bam/007.bam", "101.sorted.bam", "/a/s 3Aligned.sortedByCoord.out.bam", "S4"], axis=1)
    adata = read("# Program:featureCounts\n" + text(genes[annotation].join(files), "Geneid"))
    assert_is_clean(adata)
    assert adata.var.columns.tolist() == annotation


def test_names_that_only_look_like_the_sheets():
    table = COUNTS.rename(index={"g5": "age"}, columns={"007": "X007", "s 3": "s.3"})
    adata = read(text(table.assign(identity=98.5)))
    assert (adata.obs_names.tolist(), adata.var_names[4], list(adata.var)) == (IDS, "age", ["identity"])
    assert_is_clean(read(text(COUNTS.T.assign(age=[1, 2, None, 4], diet=["chow", "chow", "fat", "fat"]), "sample")))


def test_qiime_2_declares_types():
    rows = "".join(f"{name}\t{k}\t{k}\t00{k}\tTRUE\n" for k, name in enumerate(IDS))
    obs = read(text(COUNTS), f"#SampleID\tcage\tage\ttube\till\n#q2:types\tcategorical\tnumeric\n# a note\n{rows}").obs
    assert obs.iloc[1].to_dict() == {"cage": "1", "age": 1, "tube": "001", "ill": True}
    assert obs.dtypes.astype(str).tolist() == ["category", "int64", "category", "bool"]


@pytest.mark.parametrize("in_rows", [False, True])
@pytest.mark.parametrize(("name", "extra"), [("Total", 0), ("everything", 0), ("SUM", 5), ("__no_feature", 5)])
def test_totals_are_no_features(name, extra, in_rows):
    table = pd.concat([COUNTS, (COUNTS.sum() + extra).to_frame(name).T])
    with pytest.warns(UserWarning, match=f"'{name}' is a total"):
        adata = read(text(table.T if in_rows else table, ""))
    assert_is_clean(adata)
    np.testing.assert_array_equal(adata.obs[name], COUNTS.sum() + extra)


@pytest.mark.parametrize("in_rows", [False, True])
@pytest.mark.parametrize("word", ["1,009", "-", "n/a", "inf", "-3", "", "True"])
def test_a_word_among_the_counts_is_named(word, in_rows):
    table = COUNTS.astype(object)
    table.loc["g5", "101"] = word
    with pytest.raises(ValueError, match=f"{word or 'no value'}.* for 'g5' in the sample '101'"):
        read(text(table.T if in_rows else table, ""))


@pytest.mark.parametrize(
    ("table", "sheet", "message"),
    [
        (text(COUNTS.assign(s5=3)), SHEET, "no row for 's5'"),
        (text(COUNTS.assign(s5=3).T, ""), SHEET, "no row for 's5'"),
        (text(COUNTS), SHEET.replace("007", "7"), "no row for '007'.*lacks 1 sample of the sheet: '7'"),
        (text(COUNTS[[*IDS, "s4"]]), SHEET, "'s4' twice"),
        (text(COUNTS), SHEET + "s4\tchow\t5\n", "several rows for 's4'"),
        (text(COUNTS), SHEET + "\tchow\t5\n", "has no id"),
        (text(COUNTS), "name\tdiet\nx\tfat\n", "No id of the sample sheet"),
        (text(COUNTS, ""), None, "`metadata=`"),
        (text(COUNTS.rename({"g5": ""})), SHEET, "without an id, after 'g#4'"),
        (text(COUNTS) + "g7\t1\t2\n", SHEET, "no value for 'g7'"),
        (text(COUNTS, sep=",") + "g7,1,009,2,3,4\n", SHEET, "'g7' has more cells"),
        (text(COUNTS.assign(note=['"x', "", 'y"', "", "", ""]), quoting=3), SHEET, "stray separator or quote"),
        (text(COUNTS) + "g7\t1.234\t2\t3\t4\n", SHEET, "separate thousands"),
        (text(100 * COUNTS / COUNTS.sum()), SHEET, "`depth=`"),
        (text(COUNTS[:0]), SHEET, "no rows"),
        ("", SHEET, "no rows"),
    ],
)
def test_what_cannot_be_read_is_named(table, sheet, message):
    with pytest.raises(ValueError, match=message):
        read(table, sheet)


def test_what_is_left_out_or_renamed_is_named():
    with pytest.warns(UserWarning, match="lacks 1 sample of the sheet: 's9'"):
        assert_is_clean(read(text(COUNTS), SHEET + "s9\tfat\t9\n"))
    with pytest.warns(UserWarning, match="no row for 's5'"):
        assert_is_clean(read(text(COUNTS.assign(s5=3)), skip_unlisted=True))
    with pytest.warns(UserWarning, match="'Total' is no sample"):
        assert_is_clean(read(text(COUNTS.assign(Total=COUNTS.sum(axis=1)))))
    with pytest.warns(UserWarning, match="'g5' more than once"):
        assert read(text(COUNTS.rename({"g6": "g5"}))).var_names[-2:].tolist() == ["g5", "g5-1"]


METAPHLAN = """#mpa_vJan21
clade_name\ta_profile\tb_profile
UNCLASSIFIED\t20.0\t0.0
k__Bacteria\t80.0\t100.0
k__Bacteria|g__A\t50.5\t100.0
k__Bacteria|g__B\t29.5\t0.0
k__Bacteria|g__A|s__A_one\t40.0\t25.0
k__Bacteria|g__A|s__A_two\t10.5\t75.0
k__Bacteria|g__A|s__A_two|t__SGB1\t10.5\t75.0
"""


@pytest.mark.parametrize(
    ("options", "expected", "unassigned"),
    [({}, [[4000, 1050], [500, 1500]], 4950), ({"rank": "genus", "depth": "reads"}, [[5050, 2950], [2000, 0]], 2000)],
)
def test_metaphlan_counts_each_read_once(options, expected, unassigned):
    adata = read(METAPHLAN, "id\treads\tdepth\na\t10000\t5\nb\t2000\t200\n", **options)
    np.testing.assert_array_equal(dense(adata.X), expected)
    assert adata.obs["unassigned"].tolist() == [unassigned, 0]
    assert adata.var["genus"].iloc[0] == "A"


def test_lineages_that_only_end_early_are_all_kept():
    table = COUNTS.set_axis(["k__A", "k__A;p__B", "k__A;p__C", "k__A;p__D", "k__E", "k__E;p__F"])
    np.testing.assert_array_equal(read(text(table)).X, COUNTS.T)


@pytest.mark.skipif("SC_WRENCH_DATA" not in os.environ, reason="SC_WRENCH_DATA does not name a folder of real data")
def test_real_tables():
    folder = Path(os.environ["SC_WRENCH_DATA"]) / "tables"
    adata = sw.read_counts(folder / "global_patterns_qiime.txt")
    assert (adata.shape, adata.X.sum(), adata.var["family"].iloc[0]) == ((28, 500), 1_397_640, "Ruminococcaceae")
    shares = pd.read_csv(folder / "hmp_metaphlan.txt", sep="\t", index_col=0)
    with pytest.warns(UserWarning, match="'VISNO', 'STSite', 'GENDER_C', 'STArea' hold words"):
        adata = sw.read_counts(folder / "hmp_metaphlan.txt", pd.DataFrame({"n_reads": 10**7}, shares.columns))
    np.testing.assert_allclose(dense(adata.X), shares[4:].astype(float).T * 1e5, atol=0.5)
    assert adata.obs["STSite"].iloc[0] == "Stool"
