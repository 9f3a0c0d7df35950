"""`aloftctl gpus` on saved listings, which needs no daemon."""

import gzip
import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from harness import labs
from harness.aloft import ROOT
from tiers import unavailable

GPU = "nvidia.com/gpu"
SLICE = "nvidia.com/mig-1g.10gb"
TPU = "google.com/tpu"


def node(name, labels, allocatable, **spec):
    metadata = {"name": name, "labels": labels}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": {"allocatable": allocatable}}


def pod(name, on, limits):
    spec = {"nodeName": on, "containers": [{"name": "é😀", "resources": {"limits": limits}}]}
    return {"kind": "Pod", "metadata": {"name": name}, "spec": spec, "status": {"phase": "Running"}}


def listing(*items, **metadata):
    whole = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": metadata}
    return json.dumps(whole, indent=4, ensure_ascii=False)


H100 = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
V6E = {"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice", "cloud.google.com/gke-tpu-topology": "2x2"}
MIXED = listing(
    node("a", H100, {GPU: "8"}),
    node("b", H100, {GPU: "6", SLICE: "14"}),
    node("c", H100, {GPU: "8"}, unschedulable=True),
    node("cpu", {}, {"cpu": "8"}),
    node("t", V6E, {TPU: "4"}),
    pod("one", "a", {GPU: "3"}),
    pod("one", "a", {GPU: "3"}),
    pod("two", "b", {SLICE: "2"}),
)


def test_real_listings_give_the_true_counts(idle):
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(labs.control_plane())
        except labs.UnavailableError as why:
            unavailable(why)
        truth = labs.fill(cluster, nodes=6, pods=80)
        both = cluster.kubectl("get", "nodes,pods", "-A", "-o", "json")
        only_pods = [
            cluster.kubectl("get", "pods", "-A", "-o", "json", "--show-managed-fields"),
            cluster.kubectl("get", "all", "-A", "-o", "json"),
            cluster.kubectl("get", "--raw", "/api/v1/pods"),
        ]
        only_nodes = cluster.kubectl("get", "--raw", "/api/v1/nodes")
        page = cluster.kubectl("get", "--raw", "/api/v1/pods?limit=5")

    def rows(text):
        return idle.json("gpus", "--from", "-", stdin=None, input=text.encode())["nodes"]

    assert {row["name"]: (row["total"], row["allocated"], row["free"]) for row in rows(both)} == {
        name: (8, one["allocated"], 8 - one["allocated"]) for name, one in truth.items()
    }
    assert {row["accelerator"] for row in rows(both)} == {"H100", "A100-80GB", "L4"}
    for text in only_pods:
        assert {row["name"]: (row["total"], row["allocated"], row["free"]) for row in rows(text)} == {
            name: (None, one["allocated"], None) for name, one in truth.items() if one["allocated"]
        }
    assert {(row["total"], row["allocated"], row["free"]) for row in rows(only_nodes)} == {(8, None, None)}
    assert "only one page" in idle.run("gpus", "--from", idle.write("page.json", page), code=1).stderr


def test_tables_show_models_and_nodes(idle):
    assert idle.run("show-gpus", "-a", "--from", idle.write("mixed.json", MIXED)).stdout.splitlines() == [
        "GPU                  REQUESTABLE     NODES  TOTAL  ALLOCATED  FREE  MAX FREE/NODE",
        "H100                 1, 2, 4, 6, 8   3      22     3          11    6",
        "H100-MIG-1G.10GB     1, 2, 4, 8, 14  1      14     2          12    12",
        "tpu-v6e-slice (2x2)  4               1      4      0          4     4",
        "",
        "NODE  GPU                  TOTAL  ALLOCATED  FREE  REASON",
        "a     H100                 8      3          5     -",
        "b     H100                 6      0          6     -",
        "b     H100-MIG-1G.10GB     14     2          12    -",
        "c     H100                 8      0          0     cordoned",
        "t     tpu-v6e-slice (2x2)  4      0          4     -",
    ]


def test_a_model_and_a_count_choose_nodes(idle):
    path = idle.write("mixed.json", MIXED)

    def chosen(*words):
        return [(row["name"], row["total"]) for row in idle.json("gpus", *words, "--from", path)["nodes"]]

    assert chosen("h100") == chosen("list", "H100-80GB") == [("a", 8), ("b", 6), ("c", 8)]
    assert chosen("H100:8") == [("a", 8), ("c", 8)]
    assert chosen("H100-MIG-1g.10gb") == chosen(SLICE) == [("b", 14)]
    assert chosen("tpu-v6e-4") == chosen("tpu-v6e-slice") == [("t", 4)]
    assert chosen("tpu-v6e-8") == []
    assert "the models are H100, " in idle.run("gpus", "L4", "--from", path).stderr
    for wrong in ["H100:0"], ["H100:x"], [":2"], ["H100", "L4"], ["--infra", "k8s"], ["--from", path]:
        assert idle.run("gpus", *wrong, "--from", path, code=2).stdout == ""


def test_a_configured_key_counts_and_text_from_the_listing_stays_text(idle):
    path = idle.write("npu.json", listing(pod("one", "n\x1b[2J", {"example.com/npu": "2"})))
    assert idle.json("gpus", "--from", path)["nodes"] == []
    idle.environment["CUSTOM_GPU_RESOURCE_KEY"] = "example.com/npu"
    row = idle.run("gpus", "--from", path).stdout.splitlines()[-1]
    assert row.split()[:5] == ["n\\x1b[2J", "example.com/npu", "unknown", "2", "unknown"]


def test_files_are_read_as_people_save_them(idle):
    expected = idle.json("gpus", "--from", idle.write("plain.json", MIXED))
    for saved in (
        gzip.compress(MIXED.encode()),
        MIXED.replace("\n", "\r\n").encode("utf-8-sig"),
        ("\ufeff" + MIXED).encode("utf-16-le"),
        ("\ufeff" + MIXED).encode("utf-16-be"),
    ):
        assert idle.json("gpus", "--from", idle.write("saved", saved)) == expected


def test_a_bad_file_is_an_error_and_no_count(idle):
    for contents, cause in [
        (MIXED[:-40], "bad.json: it is cut short"),
        (gzip.compress(MIXED.encode())[:-4], "bad.json: its compressed data is cut short"),
        (MIXED.replace('"kind": "Node",', '"kind" "Node",'), "bad.json:5:20: it is not valid JSON"),
        (MIXED + MIXED, "something follows its end"),
        (listing(pod("one", "a", {GPU: "lots"})), 'bad.json:4:9: the pod "one" has "lots" of nvidia.com/gpu'),
        (listing({"kind": "Service"}), "none of its items is a pod or a node"),
        ("apiVersion: v1\nitems: []\n", "bad.json:1:1: it is not a JSON object"),
        ("", "bad.json: it is empty"),
    ]:
        idle.write("bad.json", contents)
        done = idle.run("gpus", "--from", "bad.json", "-o", "json", code=1)
        assert cause in done.stderr and done.stdout == ""
    assert "No such file" in idle.run("gpus", "--from", "absent.json", code=1).stderr
    assert "Is a directory" in idle.run("gpus", "--from", ".", code=1).stderr


@pytest.mark.full
@pytest.mark.release
def test_the_neon_scanner_agrees_with_the_portable_one(tmp_path):
    if not shutil.which("qemu-aarch64") or not os.path.isdir("/usr/aarch64-linux-gnu/include/c++"):
        unavailable("it needs qemu-user and libstdc++-12-dev-arm64-cross")
    listing_code = ROOT / "provision/kubernetes/listing"
    sources = [listing_code / "scanner.cpp", listing_code / "scanner_neon.cpp"]
    sources.append(ROOT / "tests/provision/kubernetes/listing/cross/main.cpp")
    flags = ["--target=aarch64-linux-gnu", "-std=c++23", "-O2", "-Wall", "-Wextra", "-Werror"]
    flags += ["-Wno-missing-field-initializers", "-static", "-fuse-ld=mold", f"-I{ROOT}"]
    subprocess.run(["clang++-19", *flags, *sources, "-o", tmp_path / "check"], check=True)
    done = subprocess.run(["qemu-aarch64", tmp_path / "check"], stdout=subprocess.PIPE, text=True)
    assert (done.stdout, done.returncode) == ("neon\nportable\n", 0)
