//! A target whose helper lies. A real sshd connects each session to a stand-in in this process.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use longreach_lab::{Lab, Run, Server, ServerOptions, snapshot};
use longreach_protocol::ops::*;
use longreach_protocol::{Entry, Error, Hello, Identity, Kind, Metadata, Timestamp};
use serde::Serialize;

const OPEN: u8 = 1;
const DATA: u8 = 2;
const COMPRESSED: u8 = 3;
const CREDIT: u8 = 4;
const CANCEL: u8 = 5;
const DONE: u8 = 6;
const ACK: u8 = 7;

fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard()).unwrap()
}

/// The stand-in's end of a connection, on which a request has arrived.
struct Liar {
    socket: TcpStream,
    stream: u64,
    /// How much data it may still send, if it keeps to the rules.
    credit: i64,
}

impl Liar {
    fn frame(&mut self, kind: u8, stream: u64, payload: &[u8]) -> io::Result<()> {
        let length = (9 + payload.len() as u32).to_be_bytes();
        self.socket.write_all(&[&length[..], &[kind], &stream.to_be_bytes(), payload].concat())
    }

    fn receive(&mut self) -> io::Result<(u8, u64, Vec<u8>)> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.socket.read_exact(&mut frame)?;
        Ok((frame[0], u64::from_be_bytes(frame[1..9].try_into().unwrap()), frame.split_off(9)))
    }

    fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.frame(DATA, self.stream, &encode(message))
    }

    fn reply(&mut self, reply: impl Serialize) -> io::Result<()> {
        self.frame(DONE, self.stream, &encode(&Ok::<_, Error>(reply)))
    }

    /// Sends `message` again and again, within its credit, until it is cancelled.
    fn repeat(&mut self, mut message: impl FnMut() -> Vec<u8>) -> io::Result<()> {
        for count in 0.. {
            let packet = zstd::bulk::compress(&message(), 1)?;
            self.credit -= packet.len() as i64 + 128;
            while self.credit < 0 {
                match self.receive()? {
                    (CREDIT, _, payload) => {
                        self.credit +=
                            i64::from(u32::from_be_bytes(payload[..4].try_into().unwrap()))
                    }
                    (CANCEL, ..) => return Ok(()),
                    _ => self.frame(ACK, count, &[])?,
                }
            }
            self.frame(COMPRESSED, self.stream, &packet)?;
        }
        Ok(())
    }
}

type Lie = Box<dyn FnOnce(&mut Liar) -> io::Result<()> + Send>;

struct Stage {
    listener: TcpListener,
    _server: Server,
    lab: Lab,
}

impl Stage {
    /// The target `liar`, beside the honest `box`.
    fn new() -> Self {
        let (lab, listener) = (Lab::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let sshd_config =
            format!("ForceCommand busybox nc 127.0.0.1 {}", listener.local_addr().unwrap().port());
        let _server =
            lab.server("liar", &ServerOptions { sshd_config: &sshd_config, ..Default::default() });
        lab.sh("echo secret >secret; mkdir shared; echo shared >shared/f");
        Self { listener, _server, lab }
    }

    /// Runs a script, whose first request to the liar gets `lie`. Whatever it does, the script must
    /// make do with 2.5 GB of address space.
    fn run(&self, script: &str, lie: Lie) -> Run {
        std::thread::scope(|scope| {
            scope.spawn(|| self.serve(lie).ok());
            let run = self.lab.run(&format!("ulimit -v 2500000; {script}"));
            self.lab.ctl("disconnect liar").ok();
            run
        })
    }

    fn serve(&self, lie: Lie) -> io::Result<()> {
        let mut liar = Liar { socket: self.listener.accept()?.0, stream: 0, credit: 4 << 20 };
        let hello = encode(&Ok::<_, Error>(Hello {
            home: b"/home"[..].into(),
            executable: b"/x"[..].into(),
            pid: 1,
            receipts: None,
        }));
        liar.socket.write_all(
            &[b"longreach: ready\n", &(hello.len() as u32).to_be_bytes()[..], &hello].concat(),
        )?;
        while liar.stream == 0 {
            let (kind, stream, _) = liar.receive()?;
            liar.stream = if kind == OPEN { stream } else { 0 };
        }
        lie(&mut liar)?;
        loop {
            if let (CANCEL, stream, _) = liar.receive()? {
                liar.frame(DONE, stream, &encode(&Err::<(), _>(Error::cancelled())))?;
            }
        }
    }
}

fn entry(depth: u16, name: &str, kind: Kind) -> Entry {
    let time = Timestamp { seconds: 0, nanoseconds: 0 };
    let identity = Identity { device: 0, inode: 0 };
    let metadata = Metadata {
        kind,
        mode: 0o755,
        uid: 0,
        gid: 0,
        size: 0,
        sparse: false,
        hard_linked: false,
        modified: time,
        changed: time,
        identity,
    };
    Entry {
        depth,
        name: name.as_bytes().into(),
        metadata,
        link: (kind == Kind::Symlink).then(|| b".."[..].into()),
    }
}

#[test]
fn frames_that_break_the_rules_end_the_connection_at_once() {
    let stage = Stage::new();
    for options in ["", "--no-holder"] {
        let bomb = zstd::bulk::compress(&vec![0; 200 << 20], 1).unwrap();
        let lies: [(&str, Lie); 7] = [
            ("an oversized frame", Box::new(|liar| liar.socket.write_all(&[0xff; 64]))),
            ("a bad frame", Box::new(|liar| liar.frame(99, liar.stream, b""))),
            (
                "over the size limit",
                Box::new(move |liar| liar.frame(COMPRESSED, liar.stream, &bomb)),
            ),
            // Content that says it is 2^62 bytes long.
            (
                "undecodable",
                Box::new(|liar| liar.frame(DATA, liar.stream, &[1, 253, 0, 0, 0, 0, 0, 0, 0, 64])),
            ),
            ("not asked for", Box::new(|liar| liar.frame(DATA, 77, b"unasked"))),
            ("not asked for", Box::new(|liar| liar.frame(OPEN, liar.stream, b""))),
            ("owe", Box::new(|liar| liar.frame(CREDIT, liar.stream, &[1; 12]))),
        ];
        for (complaint, lie) in lies {
            stage
                .run(&format!("ctl {options} read liar:f"), lie)
                .exits(2)
                .says("[protocol]")
                .says(complaint);
        }

        // A reader might keep up with any flood, but `stat` reads no stream and so gives no credit.
        let flood = |liar: &mut Liar| {
            (0..5).try_for_each(|_| liar.frame(DATA, liar.stream, &vec![0; 1 << 20]))
        };
        let run = stage.run(&format!("ctl {options} stat liar:f"), Box::new(flood));
        run.exits(2).says("[protocol]").says("more data than it had credit for");
    }
    stage.lab.ctl("stat box:").ok();
}

#[test]
fn no_name_from_a_source_leads_outside_the_destination() {
    let stage = Stage::new();
    let lab = &stage.lab;
    lab.remote.sh("mkdir in");
    lab.sh("mkdir in; ctl stat box:");
    let state = || (snapshot(&lab.work), snapshot(&lab.remote.path("in")), lab.remote.sh("ls"));
    let before = state();
    let absolute = lab.work.join("planted").display().to_string();
    for destination in ["in/", "box:in/"] {
        for (root, below) in [
            ("d", vec![entry(1, "..", Kind::Directory), entry(2, "planted", Kind::File)]),
            ("d", vec![entry(1, "../../planted", Kind::File)]),
            ("d", vec![entry(1, &absolute, Kind::File)]),
            ("d", vec![entry(1, "link", Kind::Symlink), entry(2, "planted", Kind::File)]),
            ("d", vec![entry(1, "twice", Kind::Symlink), entry(1, "twice", Kind::Directory)]),
            ("..", vec![entry(1, "planted", Kind::File)]),
            (".bashrc", vec![]),
        ] {
            let lie = move |liar: &mut Liar| {
                liar.send(&Offer::Tree { name: root.as_bytes().into(), ancestors: Vec::new() })?;
                liar.send(&Offer::Entries(
                    [vec![entry(0, root, Kind::Directory)], below].concat(),
                ))?;
                let machine = Some("other".into());
                liar.send(&Offer::ManifestEnd(Summary {
                    machine,
                    expanded: true,
                    ..Default::default()
                }))
            };
            stage.run(&format!("ctl copy liar:d {destination}"), Box::new(lie)).refuses("protocol");
        }
    }
    assert_eq!(state(), before);

    // Nor does a place that is printed, which a script may go on to delete.
    let listing =
        |liar: &mut Liar| liar.send(&ListOutput::Entries(vec![entry(1, "../etc", Kind::File)]));
    assert_eq!(stage.run("ctl list liar:d", Box::new(listing)).refuses("protocol").stdout, "");
    // Each path follows `a/..b`, and may keep a start of that.
    for (kept, rest) in
        [(0, "../x"), (0, ".."), (0, "/x"), (0, "b.c/../../x"), (4, ""), (3, "./x"), (6, "x")]
    {
        let found = move |liar: &mut Liar| {
            let file = |kept, length| SearchEvent::File { root: 0, kept, length };
            liar.send(&SearchBatch {
                events: vec![file(0, 5), file(kept, rest.len() as u32)],
                text: format!("a/..b{rest}").into(),
            })
        };
        let run = stage.run("ctl search -l x liar:d", Box::new(found));
        assert_eq!(run.refuses("protocol").stdout, "liar:d/a/..b\n", "{kept} and {rest}");
    }
}

#[test]
fn a_destination_gets_only_what_was_offered_and_cannot_talk_a_source_away() {
    let stage = Stage::new();
    // Too much to be enclosed, so the source waits to be asked.
    stage.lab.sh("seq 100000 >shared/g");
    let (file, cut) = (EntryId { tree: 0, index: 1 }, Cut { log_size: u32::MAX, seed: 0 });
    let known = vec![Reuse { offset: 1, from: u64::MAX, length: u64::MAX }];
    let basis = Some(Box::new(Basis { known, chunks: Vec::new(), cut }));
    let relative = b"../secret"[..].into();
    for (want, complaint) in [
        (Want::Content(ContentWant::all(EntryId { index: 3, ..file })), "not offered"),
        (Want::Ignored { tree: 0, relative, kind: Kind::File }, "not offered"),
        (Want::Content(ContentWant { basis, ..ContentWant::all(file) }), "beyond any file"),
    ] {
        let greedy = move |liar: &mut Liar| {
            liar.send(&ImportOutput::Wants(vec![Want::Outline(file, cut), want]))
        };
        stage
            .run("ctl copy --mirror --gitignore shared liar:", Box::new(greedy))
            .says("[protocol]")
            .says(complaint);
    }

    let boastful = |liar: &mut Liar| {
        let (counts, problems, notes) = Default::default();
        liar.reply(ImportReply {
            outcome: Outcome { removals: Vec::new(), applied: true },
            path: b"/x"[..].into(),
            counts,
            problems,
            notes,
        })
    };
    stage.run("ctl move --yes shared liar:", Box::new(boastful)).exits(4);
    assert_eq!(stage.lab.sh("cat shared/f"), "shared\n");

    let hostile = |liar: &mut Liar| {
        liar.frame(
            DONE,
            liar.stream,
            &encode(&Err::<(), _>(Error::protocol("\x1b[2J").hint("\x1b]0;x\x07"))),
        )
    };
    assert!(!stage.run("ctl stat liar:", Box::new(hostile)).exits(2).stderr.contains('\x1b'));
}

#[test]
fn an_endless_answer_is_streamed_or_refused_and_never_fills_the_memory() {
    let stage = Stage::new();
    let endless =
        |message: Vec<u8>| -> Lie { Box::new(move |liar| liar.repeat(|| message.clone())) };
    let listing = encode(&ListOutput::Entries(vec![entry(1, "again", Kind::File); 5000]));
    assert_eq!(
        stage.run("ctl list liar: | head -n 200000 | wc -l", endless(listing)).ok().stdout.trim(),
        "200000"
    );

    let note = |length| HunkOutput::Note(Error::protocol("x".repeat(length)));
    for message in
        [encode(&vec![note(1 << 20)]), encode(&(0..20_000).map(|_| note(0)).collect::<Vec<_>>())]
    {
        stage.run("ctl changes liar:", endless(message.clone())).refuses("too-large");
        stage.run("ctl stage liar:", endless(message)).exits(4).says("[too-large]");
    }
    let diff = DiffText { text: vec![b'x'; 1 << 20], ..Default::default() };
    let report =
        encode(&vec![FileReport { diff, action: FileAction::Modified, ..Default::default() }]);
    stage.run("ctl edit liar:f --old a --new b", endless(report)).exits(4).says("[too-large]");
    let line = encode(&SearchBatch {
        events: vec![SearchEvent::LineStart { length: 1 << 20 }],
        text: vec![0; 1 << 20],
    });
    stage.run("ctl search x liar:", endless(line)).refuses("protocol");

    // Another target, with little memory, refuses a manifest in time and works on.
    let _small = stage
        .lab
        .server("small", &ServerOptions { prepare: "ulimit -v 250000", ..Default::default() });
    let helper = stage.lab.helper_pid("small");
    let manifest = |liar: &mut Liar| {
        liar.send(&Offer::Tree { name: b"d"[..].into(), ancestors: Vec::new() })?;
        liar.send(&Offer::Entries(vec![entry(0, "d", Kind::Directory)]))?;
        let mut names = (0..).map(|number| Entry {
            link: Some(vec![b'x'; 4000].into()),
            ..entry(1, &format!("{number:09}"), Kind::Symlink)
        });
        liar.repeat(|| encode(&Offer::Entries(names.by_ref().take(200).collect())))
    };
    stage.run("ctl copy liar:d small:", Box::new(manifest)).refuses("too-large");
    assert_eq!(stage.lab.helper_pid("small"), helper);
}
