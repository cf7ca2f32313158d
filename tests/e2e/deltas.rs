//! Copies over what is there already: little crosses the link, and the result is still exact.

use std::os::unix::fs::FileExt;

use longreach_lab::{Lab, Run, Shape, assert_same_tree};

#[test]
fn a_changed_file_costs_about_its_changes() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.ctl("stat far:").ok();
    // The larger is compared by an outline first.
    for size in ["3M", "40M"] {
        lab.sh(&format!(
            "head -c {size} /dev/urandom >old; split -n 5 --filter 'cat; echo inserted' old >new"
        ));
        for (command, result) in [
            ("copy new far:f", lab.remote.path("f")),
            ("copy far:new f", lab.work.join("f")),
            ("move m far:f", lab.remote.path("f")),
        ] {
            lab.sh("rm -f f; ctl copy old f; ctl copy old box:f; ctl copy new box:; cp -p new m");
            let before = link.bytes();
            lab.ctl(command).ok().says("reused");
            let bytes = link.bytes() - before;
            assert!(bytes < 150_000, "{command}, {size}: {bytes} bytes");
            assert_same_tree(&lab.work.join("new"), &result);
        }
    }
}

#[test]
fn any_series_of_changes_arrives_exactly() {
    let lab = Lab::default();
    let (mut random, path) = (fastrand::Rng::with_seed(6), lab.work.join("f"));
    let mut content = Vec::new();
    for step in 0..40 {
        let size = if step < 36 { 1 << 20 } else { 40 << 20 };
        while content.len() < size / 2 + size / 3 {
            let start = content.len();
            content.resize(start + size / 8, 0);
            random.fill(&mut content[start..]);
        }
        for _ in 0..random.usize(1..5) {
            let start = random.usize(..content.len());
            let end = content.len().min(start + (random.usize(..300_000) >> random.u8(..16)));
            let mut stretch: Vec<_> = content[start..end].into();
            match random.u8(..5) {
                0 => stretch.clear(),
                1 => stretch.fill(0),
                2 => random.fill(&mut stretch),
                3 => stretch.extend_from_within(..),
                _ => content.extend(std::mem::take(&mut stretch)),
            }
            content.splice(start..end, stretch);
        }
        std::fs::write(&path, &content).unwrap();
        lab.sh(if random.bool() {
            "fallocate --dig-holes f; ctl copy f box:"
        } else {
            "ctl copy f box:"
        });
        assert!(std::fs::read(lab.remote.path("f")).unwrap() == content, "step {step}");
    }
}

fn bytes_read(pid: u64) -> u64 {
    let counts = std::fs::read_to_string(format!("/proc/{pid}/io")).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

#[test]
fn a_remembered_digest_saves_the_reading_and_hides_no_change() {
    // Only on such a filesystem is anything remembered.
    let prepare = "truncate -s 64M ../image; mkfs.ext4 -q -E root_owner=60123:60123 ../image; mkdir d; mount -o loop ../image d";
    let lab = Lab::with(&longreach_lab::ServerOptions { prepare, ..Default::default() });
    lab.sh("mkdir d; for name in kept forged mapped; do head -c 1000000 /dev/urandom >d/$name; done; ctl copy d box:d");
    let open =
        |name| std::fs::File::options().read(true).write(true).open(lab.remote.path(name)).unwrap();
    // A page that is dirty already can be written to without any time changing.
    let mut mapping = crate::Mapping::of(&open("d/mapped"));
    mapping.flip();
    mapping.flip();
    std::thread::sleep(std::time::Duration::from_millis(3100));

    let helper = lab.helper_pid("box");
    let read_by_copy = || {
        let before = bytes_read(helper);
        lab.ctl("copy d box:d --dry-run").ok().says("3 unchanged");
        bytes_read(helper) - before
    };
    assert!(read_by_copy() > 3_000_000 && read_by_copy() < 100_000);

    mapping.flip();
    let forged = open("d/forged");
    let time = forged.metadata().unwrap().modified().unwrap();
    forged
        .write_all_at(b"the same size and time", 5)
        .and_then(|()| forged.set_modified(time))
        .unwrap();
    lab.ctl("copy d box:d").ok().says("2 replaced, 1 unchanged");
}

#[test]
fn this_machine_keeps_its_digests_between_commands() {
    let lab = Lab::default();
    // The shell counts what the command that it has waited for has read.
    let script = r#"
        truncate -s 32M image; mkfs.ext4 -q image; mkdir d; mount -o loop image d
        head -c 9000000 /dev/urandom >d/f; ctl copy d/f box:; sleep 3.1
        copy() { sh -c 'ctl copy d/f box: >&2; sed -n "s/^rchar: //p" /proc/$$/io'; }
        test "$(copy)" -gt 9000000; test "$(copy)" -lt 1000000
        touch -r d/f then; echo forged | dd of=d/f conv=notrunc; touch -r then d/f; copy"#;
    lab.ctl("stat box:").ok();
    Run::of(lab.command("unshare").args(["--mount", "sh", "-ec", script])).ok().says("1 replaced");
}
