"""What only AWS's launches have. test_conformance.py holds it to what all clouds share."""

import json

import pytest
from harness.clouds.aws import HEADER, FakeAws
from harness.clouds.aws_region import image, node_name, tags_of
from harness.clouds.aws_wire import AwsError
from harness.clouds.fake import Fault, Verb
from harness.waiting import wait_until

full = pytest.mark.full

TWO_ZONES = FakeAws.catalog + "p5.4xlarge,H100,1,16,256,6.88,2.1,us-east-1,use1-az1\n"


def test_a_container_runs_on_the_default_image(aws):
    assert aws.request_for("--image-id", "docker:python:3")["ImageId"] == "ami-0a2"


def test_types_with_fewer_cpus_than_they_seem_are_not_chosen_for_them(aws):
    rows = ["m7i-flex.2xlarge,,,8,32,0.38,,us-east-1,use1-az6", "m7i.2xlarge,,,8,32,0.40,,us-east-1,use1-az6"]
    aws.sell(HEADER + "\n".join(rows))
    assert "flex" not in aws.launch("--dryrun", gpus="")
    azure = aws.aloft.home / "catalogs/azure/vms.csv"
    azure.parent.mkdir()
    azure.write_text(
        HEADER + "Standard_E8-2s_v5,,,8,64,0.4,,eastus,\nStandard_E16-8s_v5,,,16,128,1,,eastus,\n"
    )
    said = aws.launch("--dryrun", "--cpus", 8, infra="azure", gpus="")
    assert "Standard_E16-8s_v5" in said and "Standard_E8-2s_v5" not in said


def test_the_defaults_give_a_node_no_rights_and_leave_no_disk(aws):
    aws.configure(labels={"team": "a&b=ü", "stage": "weaker"})
    asked = aws.request_for(aws.aloft.task(resources={"labels": {"stage": "test"}}))
    assert asked["ImageId"] == "ami-0a2"
    assert "IamInstanceProfile" not in asked and asked["MetadataOptions"] == {"HttpTokens": "required"}
    assert asked["BlockDeviceMappings"][0]["Ebs"] == {
        "VolumeSize": 256,
        "VolumeType": "gp3",
        "Iops": 3500,
        "Throughput": 218,
        "DeleteOnTermination": True,
    }
    assert len(asked["TagSpecifications"]) == 3
    for kind in asked["TagSpecifications"]:
        assert tags_of(kind).items() >= {"team": "a&b=ü", "stage": "test", "Name": "train"}.items()
    (machine,) = aws.cloud.machines()
    assert aws.cloud.is_open(machine, 22) and not aws.cloud.is_open(machine, 10022)


def test_an_image_of_ones_own_with_its_disks(aws):
    disks = [
        {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 100}},
        {"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 5}},
    ]
    aws.east.images.append(image("77", "mine", "/dev/xvda", BlockDeviceMappings=disks))
    aws.configure(disk_encrypted=True, remote_identity=[{"other*": "no"}, {"tr*": "trainer"}])
    where = {"infra": "aws/us-east-1"}
    assert 'no image "ami-78"' in aws.refusal("--image-id", "ami-78", **where)
    assert "takes 100 GB" in aws.refusal("--image-id", "ami-77", "--disk-size", 50, **where)
    assert "is for arm64" in aws.refusal("--image-id", "ami-0a3", **where)
    assert aws.cloud.asked("CreateSecurityGroup") == []
    asked = aws.request_for("--image-id", "ami-77", "--disk-size", 120, "--disk-tier", "best", **where)
    root, other = asked["BlockDeviceMappings"]
    kept = {"DeleteOnTermination": True, "Encrypted": True}
    assert root == {
        "DeviceName": "/dev/xvda",
        "Ebs": {"VolumeSize": 120, "VolumeType": "io2", "Iops": 20000} | kept,
    }
    assert other == {"DeviceName": "/dev/sdb", "Ebs": kept}
    assert asked["IamInstanceProfile"] == {"Name": "trainer"}


@full
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [([], "ami-c1"), (["--image-id", "skypilot:old"], "ami-c2"), (["-t", "g5g.xlarge"], "ami-0a3")],
)
def test_the_catalogs_images_are_preferred(aws, arguments, expected):
    aws.sell(aws.cloud.catalog + "g5g.xlarge,T4g,1,4,8,0.4,0.2,us-east-1,use1-az6\n")
    aws.east.images += [image("c1", "default"), image("c2", "old")]
    (aws.aloft.home / "catalogs/aws/images.csv").write_text(
        "Tag,Region,ImageId\nskypilot:custom-gpu-ubuntu,us-west-2,ami-0\nskypilot:old,us-east-1,ami-c2\n"
        "skypilot:custom-gpu-ubuntu,us-east-1,ami-c1\nskypilot:custom-gpu-ubuntu-arm64,us-east-1,ami-withdrawn\n"
    )
    assert aws.request_for(*arguments, gpus="" if "-t" in arguments else "H100")["ImageId"] == expected


def test_settings_that_cannot_be_honoured_are_refused_before_any_call(aws):
    for section, expected in [
        ({"use_ssm": True, "ssh_proxy_command": "x"}, "are both set"),
        ({"vpc_name": "a", "vpc_names": ["b"]}, "are both set"),
        ({"labels": {"aloft-owner": "x"}}, "keeps for itself"),
        ({"ssh_user": "-oProxyCommand=x"}, "aws.ssh_user cannot be"),
        ({"enforce_tags": ["snapshot"]}, "does not tag"),
        ({"capabilities": ["storage"]}, "leaves out compute"),
    ]:
        aws.configure(**section)
        assert expected in aws.refusal()
    assert aws.cloud.calls == []


def test_a_launch_says_why_each_region_failed(aws):
    aws.configure(vpc_name="ml")
    aws.east.add_subnet("a", aws.east.add_vpc("ml"))
    aws.cloud.disabled_regions.add("us-west-2")
    said = aws.refusal()
    assert "are private" in said and "AuthFailure" in said and "us-west-2 is enabled" in said


def test_a_region_with_too_small_a_quota_is_passed_over(aws):
    aws.cloud.quotas["us-east-1", "L-417A185B"] = 16
    aws.cloud.quotas["us-west-2", "L-417A185B"] = 0
    said = aws.refusal("--num-nodes", 2)
    assert "on-demand P instances is 16 vCPUs here, and this needs 32" in said and "L-417A185B" in said
    assert not aws.cloud.asked("RunInstances") and not aws.cloud.asked("CreateSecurityGroup")
    assert aws.request_for("--use-spot")["InstanceMarketOptions"] == {"MarketType": "spot"}


@full
def test_a_quota_that_cannot_be_read_is_learnt_from_one_refusal(aws):
    aws.sell(TWO_ZONES)
    aws.east.add_subnet("b")
    aws.cloud.denied_actions.add("GetServiceQuota")
    aws.cloud.inject(Fault.NO_QUOTA, Verb.CREATE)
    assert "VcpuLimitExceeded" in aws.refusal("--use-spot", infra="aws/us-east-1")
    assert len(aws.cloud.seen(Verb.CREATE)) == 1


def test_a_zones_name_is_priced_as_its_id(aws):
    aws.sell(TWO_ZONES)
    aws.east.add_subnet("b")
    said = aws.launch("--dryrun", "--use-spot", infra="aws/us-east-1/us-east-1a")
    assert "2.50" in said and "2.10" not in said
    assert "has no zone" in aws.refusal(infra="aws/us-east-1/us-east-1z")
    asked = aws.request_for("--use-spot", infra="aws/us-east-1/us-east-1a")
    assert asked["NetworkInterfaces"][0]["SubnetId"] == aws.east.subnet


@full
def test_all_nodes_share_a_zone_and_so_does_a_replacement(aws):
    east = aws.east
    full_one, _ = sorted([east.subnet, east.add_subnet("a")])
    east.add_subnet("b")
    east.full_subnets.add(full_one)
    east.sold_out.add("us-east-1b")
    east.group_denials = 2
    aws.launch("--num-nodes", 2, "--", "true")
    assert [asked["MinCount"] for asked in aws.cloud.asked("RunInstances")] == [2, 2, 2]
    east.sold_out.clear()
    aws.cloud.vanish(next(one for one in aws.cloud.machines() if one.name.endswith("head")))
    aws.run("status", "-r")
    assert aws.launch("--num-nodes", 2, "echo rank$SKYPILOT_NODE_RANK").count("rank1") == 1
    assert [one["Placement"]["AvailabilityZone"] for one in east.instances()] == ["us-east-1a"] * 2


@full
@pytest.mark.parametrize("own_group", [False, True])
def test_a_repeat_makes_nothing_in_a_zone_that_has_room_again(aws, own_group):
    if own_group:
        aws.east.moto("CreateSecurityGroup", GroupName="mine", Description="x", VpcId=aws.east.vpc)
        aws.configure(security_group_name="mine")
    aws.east.add_subnet("b")
    aws.east.sold_out.add("us-east-1b")
    aws.cloud.lags = True
    aws.cloud.inject(Fault.HELD_REPLY, Verb.CREATE, times=1)
    aws.begin_launch("--num-nodes", 2, "--", "true")
    wait_until(lambda: aws.cloud.seen(Verb.CREATE), "the first zone's refusal")
    with aws.cloud.lock:
        aws.cloud.heal()
        aws.cloud.lags = True
        aws.cloud.inject(Fault.HELD_REPLY, Verb.CREATE)
    made = wait_until(aws.cloud.machines, "the instances")
    aws.aloft.kill()
    aws.east.sold_out.clear()
    listings = len(aws.cloud.seen(Verb.LIST))
    aws.aloft.start()
    wait_until(lambda: len(aws.cloud.seen(Verb.LIST)) > listings + 4, "some listings that lag")
    aws.cloud.heal()
    aws.aloft.await_job("train", 1, "succeeded")
    assert aws.cloud.machines() == made and len(aws.cloud.seen(Verb.CREATE)) == 2


@full
@pytest.mark.parametrize("action", ["CreateSecurityGroup", "RunInstances"])
def test_a_create_whose_repeat_is_refused_stays_in_doubt(aws, action):
    aws.cloud.mishaps[action] = [Fault.LOST_REPLY, AwsError("UnauthorizedOperation", "Not now.", 403)]
    aws.launch()
    regions = [call.region for call in aws.cloud.calls if call.action == action]
    assert len(regions) >= 2 and set(regions) == {"us-east-1"}
    assert [one.region for one in aws.cloud.machines()] == ["us-east-1"]


def test_a_passing_fault_is_tried_again_although_it_comes_as_a_400(aws):
    aws.cloud.mishaps["DescribeVpcs"] = [AwsError("RequestTimeout", "Too slow.")]
    aws.east.boots_nothing = True
    aws.launch("--async")
    assert [one.region for one in wait_until(aws.cloud.machines, "the instance")] == ["us-east-1"]


@full
def test_down_waits_until_the_group_can_go(aws):
    aws.request_for()
    ((instance_id, launch),) = aws.east.launches.items()
    launch.state = "shutting-down"
    down = aws.aloft.spawn("down", "-y", "train")
    wait_until(lambda: aws.cloud.asked("TerminateInstances") == [{"InstanceIds": [instance_id]}], "the order")
    listings = len(aws.cloud.seen(Verb.LIST))
    wait_until(lambda: len(aws.cloud.seen(Verb.LIST)) > listings, "another listing")
    assert down.poll() is None and aws.cloud.leftovers()
    launch.state = ""
    assert down.wait() == 0 and not aws.cloud.leftovers()


def test_a_node_that_does_not_come_up_shows_its_console(aws):
    aws.request_for()
    (machine,) = aws.cloud.machines()
    command = "logs", "--provision", "--no-follow", "train"
    wait_until(lambda: f"the console of {machine.id}" in aws.run(*command), "the console")


def test_the_users_group_is_used_and_left_as_it_is(aws):
    group = aws.east.moto("CreateSecurityGroup", GroupName="mine", Description="x", VpcId=aws.east.vpc)[
        "GroupId"
    ]
    before = aws.east.moto("DescribeSecurityGroups")
    aws.configure(security_group_name=[{"train": "mine"}])
    assert "must itself admit 8080" in aws.launch("--dryrun", "--ports", 8080)
    assert aws.request_for("--ports", 8080)["NetworkInterfaces"][0]["Groups"] == [group]
    aws.down()
    assert aws.east.moto("DescribeSecurityGroups") == before


@full
def test_a_reclaimed_spot_instance_is_called_that(aws):
    aws.launch("--use-spot", "--down", "-i", 60, "--", "true")
    assert "cannot" in aws.run("stop", "-y", "train", code=1)
    aws.east.end(aws.cloud.machines()[0].id, "Server.SpotInstanceTermination")
    assert "AWS reclaimed the spot instance" in aws.run("status", "-r", "-o", "json")


@full
def test_with_down_a_machine_that_powers_off_is_terminated(aws):
    aws.launch("--down", "-i", 60, "--", "true")
    ((instance_id, launch),) = aws.east.launches.items()
    wait_until(lambda: launch.terminates_at_power_off, "the setting for --down")
    aws.run("autostop", "-y", "-i", 60, "train")
    wait_until(lambda: not launch.terminates_at_power_off, "the setting for a stop")
    aws.east.power_off(instance_id)
    aws.run("status", "-r")
    wait_until(lambda: aws.aloft.cluster("train")["state"] == "stopped", "the stop to be noticed")
    aws.east.sold_out.add("us-east-1a")
    assert "InsufficientInstanceCapacity" in aws.run("start", "-y", "train", code=1)
    assert [one.id for one in aws.cloud.machines()] == [instance_id]


@full
def test_reserved_machines_come_first_even_in_a_dearer_region(aws):
    west = aws.cloud.region("us-west-2")
    west.add_subnet("b")
    west.boots_nothing = True
    west.add_reservation("b", "p5.4xlarge", 5)
    block = west.add_reservation("a", "p5.4xlarge", 1, ReservationType="capacity-block")
    shared = west.add_reservation("a", "p5.4xlarge", 1, InstanceMatchCriteria="open")
    aws.cloud.quotas["us-west-2", "L-417A185B"] = 0
    aws.configure(specific_reservations=[block], prioritize_reservations=True)
    aws.launch("--async", "--num-nodes", 2)
    wait_until(lambda: len(west.launches) == 2, "both nodes")
    markets = {
        asked["CapacityReservationSpecification"]["CapacityReservationTarget"][
            "CapacityReservationId"
        ]: asked.get("InstanceMarketOptions")
        for asked in aws.cloud.asked("RunInstances")
    }
    assert markets == {block: {"MarketType": "capacity-block"}, shared: None}
    assert len({node_name(one) for one in west.instances()}) == 2


@full
@pytest.mark.parametrize(
    ("is_internal", "interfaces"), [(False, ["efa"]), (True, ["efa"] + ["efa-only"] * 31)]
)
def test_the_best_network_is_efa(aws, is_internal, interfaces):
    aws.sell(HEADER + "p5.48xlarge,H100,8,192,2048,55,20,us-east-1,use1-az6\n")
    if is_internal:
        aws.east.add_subnet("a", aws.east.add_vpc("inner"))
        aws.configure(use_internal_ips=True, use_ssm=False, vpc_name="inner")
    asked = aws.request_for("--num-nodes", 2, "--network-tier", "best", gpus="H100:8")
    assert [one["InterfaceType"] for one in asked["NetworkInterfaces"]] == interfaces
    assert [one["NetworkCardIndex"] for one in asked["NetworkInterfaces"]] == list(range(len(interfaces)))
    assert aws.east.placement_groups[asked["Placement"]["GroupName"]]["Strategy"] == "cluster"
    (egress,) = aws.cloud.asked("AuthorizeSecurityGroupEgress")
    assert egress["IpPermissions"] == [
        {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": egress["GroupId"]}]}
    ]
    aws.down()


def install_relay(aloft):
    """`relay HOST PORT` joins its input and output to that port."""
    aloft.install("relay", 'exec bash -c \'exec 3<>/dev/tcp/$0/$1; cat <&3 & cat >&3; kill $!\' "$1" "$2"')


@full
def test_a_private_node_is_reached_through_the_regions_proxy_command(aws):
    west = aws.cloud.region("us-west-2")
    west.add_subnet("a", west.add_vpc("inner"), "workers")
    install_relay(aws.aloft)
    used = aws.aloft.directory / "used"
    aws.configure(
        use_internal_ips=True,
        subnet_names="workers",
        ssh_user="alice",
        ssh_proxy_command={"us-west-2": f"sh -c 'echo %h >{used}; exec relay %h %p'"},
        post_provision_runcmd=["echo 'a: b' >/etc/first", ["cp", "/etc/first", "/etc/sec ond"]],
    )
    assert "no entry" in aws.refusal(infra="aws/us-east-1")
    said = aws.launch(aws.aloft.task(run='echo "$(whoami) read $(cat /etc/sec*ond)"'))
    assert "alice read a: b" in said
    (instance,) = west.instances()
    assert "PublicIpAddress" not in instance and used.read_text().strip() == instance["PrivateIpAddress"]
    assert not [call for call in aws.cloud.calls if call.region == "us-east-1"]


@full
def test_ssm_carries_ssh_and_needs_no_open_port(aws):
    install_relay(aws.aloft)
    words, address = aws.aloft.directory / "words", aws.aloft.directory / "address"
    aws.aloft.install("aws", f'echo "$*" >{words}; exec relay "$(cat {address})" 22')
    aws.configure(use_ssm=True, remote_identity="trainer")
    launch = aws.begin_launch("--", "true")
    (machine,) = wait_until(aws.cloud.machines, "the instance")
    address.write_text(machine.address)
    assert launch.wait() == 0
    assert words.read_text().split() == [
        *("ssm", "start-session", "--target", machine.id, "--region", "us-east-1", "--profile=default"),
        *(
            f"--endpoint-url={aws.cloud.url}",
            "--document-name",
            "AWS-StartSSHSession",
            "--parameters",
            "portNumber=22",
        ),
    ]
    assert not aws.cloud.is_open(machine, 22)


@full
def test_an_instance_profile_that_is_missing_is_tried_once(aws):
    aws.configure(remote_identity="absent")
    assert "aws.remote_identity must name" in aws.refusal()
    assert len(aws.cloud.seen(Verb.CREATE)) == 1


@full
def test_a_region_that_gives_no_answer_is_left_with_all_its_offers(aws):
    aws.sell(TWO_ZONES)
    aws.cloud.region("us-west-2").boots_nothing = True
    aws.cloud.inject(Fault.WEB_PAGE, region="us-east-1")
    aws.launch("--async", "--use-spot")
    wait_until(aws.cloud.machines, "an instance in the next region", timeout=150)
    journal = aws.run("logs", "--provision", "--no-follow", "train")
    assert "use1-az1" in journal and "use1-az6" not in journal
    aws.down()


@full
def test_a_group_that_outlived_its_cluster_is_a_stray(aws):
    aws.request_for()
    (made,) = aws.cloud.asked("CreateSecurityGroup")
    aws.down()
    cluster = tags_of(made["TagSpecifications"][0])["aloft-cluster"]
    unknown = json.loads(json.dumps(made).replace(cluster, "0" * len(cluster)))
    stray = aws.east.moto("CreateSecurityGroup", **unknown)["GroupId"]
    copy = aws.east.moto("CreateSecurityGroup", **unknown | {"GroupName": "a copy with its tags"})["GroupId"]
    assert [one["id"] for one in aws.aloft.json("strays")] == [stray]
    aws.run("strays", "--delete", "-y")
    assert aws.cloud.leftovers() == [] and aws.east.moto("DescribeSecurityGroups", GroupIds=[copy])


@full
def test_launches_that_wait_for_their_turn_share_one_refusal(aws):
    aws.east.sold_out.add("us-east-1a")
    aws.run("status")
    arguments = "--infra", "aws/us-east-1", "--gpus", "H100"
    launches = [aws.aloft.spawn("launch", "-y", "-c", f"c{number}", *arguments) for number in range(30)]
    assert [launch.wait() for launch in launches] == [1] * 30
    assert len(aws.cloud.seen(Verb.CREATE)) <= 20


@full
def test_down_ends_although_a_region_was_never_enabled(aws):
    aws.cloud.disabled_regions.add("us-east-1")
    aws.cloud.inject(Fault.HELD_REPLY, region="us-east-1")
    aws.launch("--async", infra="aws/us-east-1")
    wait_until(lambda: any(call.action == "DescribeVpcs" for call in aws.cloud.calls), "the create")
    aws.aloft.kill()
    aws.cloud.heal()
    aws.down()


@full
def test_a_region_that_is_disabled_later_loses_no_node(aws):
    aws.launch("true")
    aws.cloud.disabled_regions.add("us-east-1")
    aws.run("down", "-y", "--async", "train")
    wait_until(lambda: "AuthFailure" in (aws.aloft.cluster("train")["reason"] or ""), "the refusal")
    aws.cloud.disabled_regions.clear()
    wait_until(lambda: not aws.aloft.cluster("train"), "the record to go")
