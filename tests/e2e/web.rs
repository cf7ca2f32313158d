//! `fetch` and `forward`, against servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};

use longreach_lab::{Dialect, Lab, ServerOptions, Shape, Website, reply};
use serde_json::json;

use crate::agent_in_app;

const HTML: &str = "Content-Type: text/html\r\n";

/// Only the target knows `intranet.test`, and it asks no name server.
const OWN_NAMES: &str =
    "echo 127.0.0.1 intranet.test >../hosts; echo nameserver 127.0.0.1 >../resolv.conf
    mount --bind ../hosts /etc/hosts; mount --bind ../resolv.conf /etc/resolv.conf";

fn lab_with_own_names() -> Lab {
    Lab::with(&ServerOptions { prepare: OWN_NAMES, ..Default::default() })
}

/// Ends with the test.
struct Running(Child);

impl Running {
    /// Also returns the port at the end of the first line that has one.
    fn start(command: &mut std::process::Command) -> (Self, u16) {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let port = lines
            .map_while(Result::ok)
            .find_map(|line| line.rsplit_once(':')?.1.parse().ok())
            .unwrap();
        (Self(child), port)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// One page, which also draws a form that draws itself.
fn pdf() -> Vec<u8> {
    let stream = |more: &str, content: &str| {
        format!("<<{more}/Length {}>>\nstream\n{content}\nendstream", content.len())
    };
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
        "<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F 5 0 R>>/XObject<</X 6 0 R>>>>>>".into(),
        stream("", "BT /F 9 Tf 9 99 Td [(Quar) 20 (terly) -300.5 (report)] TJ 0 -12 Td (Total:) Tj 99 0 Td (7) Tj ET /X Do"),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".into(),
        stream("/Subtype/Form", "/X Do"),
    ];
    let (mut file, mut table) =
        ("%PDF-1.4\n".to_owned(), "xref\n0 7\n0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<</Size 7/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len())
        .into()
}

#[test]
fn pages_come_as_text_with_the_targets_names() {
    let lab = lab_with_own_names();
    let bomb = lab.run("head -c 17000000 /dev/zero | gzip").ok().bytes;
    let site = Website::start(move |path| match path {
        "/" => reply(302, "Location: docs/start\r\n", ""),
        "/docs/start" => reply(
            200,
            HTML,
            "<style>p{}</style><h1>Status</h1><p>All &amp;\nwell<p><a href=more>More</a>",
        ),
        "/latin" => {
            reply(200, "Content-Type: text/plain; charset=ISO-8859-1\r\n", b"caf\xe9 \x1b[2J")
        }
        "/pdf" => reply(200, "", pdf()),
        "/broken" => reply(200, "", "%PDF-1.4 no more"),
        "/binary" => reply(200, "Content-Type: image/png\r\n", b"\0\xff"),
        "/bomb" => reply(200, "Content-Encoding: gzip\r\n", &bomb),
        "/short" => b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf".to_vec(),
        "/loop" => reply(302, "Location: /loop\r\n", ""),
        "/file" => reply(302, "Location: file:///etc/passwd\r\n", ""),
        _ => reply(500, HTML, "<p>It broke"),
    });
    let url = format!("http://intranet.test:{}", site.port);
    let fetch = |rest: &str| lab.ctl(&format!("fetch box {url}{rest}"));
    assert_eq!(
        fetch("/").ok().stdout,
        format!("# Status\n\nAll & well\n\n[More][1]\n\n[1]: {url}/docs/more\n")
    );
    let page = fetch("/ --json").ok().last_json();
    assert_eq!((&page["url"], &page["status"]), (&json!(format!("{url}/docs/start")), &json!(200)));
    assert_eq!(fetch("/latin").ok().stdout, "café \x1b[2J");
    assert_eq!(fetch("/pdf").ok().stdout, "Quarterly report\nTotal: 7\n");
    assert_eq!(fetch("/binary --raw").ok().bytes, b"\0\xff");
    fetch("/other").refuses("http").says("It broke").says("500");
    for (path, code) in [
        ("binary", "wrong-kind"),
        ("broken", "wrong-kind"),
        ("bomb", "too-large"),
        ("short", "network"),
        ("loop", "http"),
        ("file", "invalid-input"),
    ] {
        assert_eq!(fetch(&format!("/{path}")).refuses(code).stdout, "");
    }
    lab.add_host("closed", &lab.remote, 1, "");
    lab.ctl(&format!("--at closed fetch box {url}")).ok();
    lab.ctl("fetch box http://nowhere.test").refuses("network").says("cannot resolve nowhere.test");
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    lab.ctl(&format!("fetch box {closed}")).refuses("network").says("Connection refused");

    let place = format!("web:ssh://box/{url}/");
    assert_eq!(lab.sh(&format!("ctl read {place} --offset 3 --limit 1")), "All & well\n");
    assert_eq!(lab.sh(&format!("ctl search well {place}")), format!("{place}:3:All & well\n"));
    assert_eq!(lab.ctl(&format!("search well {place} --json")).last_json()["place"], place);
    assert_eq!(lab.ctl(&format!("read raw:{place}binary")).ok().bytes, b"\0\xff");
    lab.ctl(&format!("read {place}other")).refuses("http");
    lab.ctl(&format!("delete {place}")).refuses("wrong-kind");

    let link = lab.link("far", &lab.remote, Shape::WAN);
    lab.ctl("connect far").ok();
    assert_eq!(
        link.round_trips(|| drop(
            lab.ctl(&format!("fetch far localhost:{}/latin", site.port)).ok()
        )),
        1
    );
}

#[test]
fn tls_is_verified_and_the_targets_proxy_is_used() {
    let lab = lab_with_own_names();
    lab.sh("key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'; echo secret >page
        openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem 2>&1
        openssl req -x509 $key -subj /CN=intranet.test -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem \
            -addext subjectAltName=DNS:intranet.test -addext basicConstraints=CA:FALSE 2>&1; ctl copy ca.pem box:");
    let (_server, port) = Running::start(
        lab.command("openssl")
            .args("s_server -accept 127.0.0.1:0 -cert cert.pem -key key.pem -WWW".split(' '))
            .stderr(Stdio::null()),
    );
    let secure = format!("fetch box https://intranet.test:{port}/page");
    let set = |variables: &str| {
        lab.remote.sh(&format!("echo 'export SSL_CERT_FILE=~/ca.pem {variables}' >.profile"));
        lab.ctl("disconnect").ok();
    };
    // What this machine trusts has no say.
    lab.run(&format!("SSL_CERT_FILE=$PWD/ca.pem ctl {secure}"))
        .refuses("tls")
        .says("UnknownIssuer");
    set("");
    assert_eq!(lab.ctl(&secure).ok().stdout, "secret\n");
    lab.ctl(&format!("fetch box https://localhost:{port}/page"))
        .refuses("tls")
        .says("not valid for name");

    let (proxy, site) =
        (Website::start(|url| reply(200, "", url)), Website::start(|_| reply(200, "", "direct")));
    let proxies =
        format!("http_proxy=http://me:pw@127.0.0.1:{0} HTTPS_PROXY=127.0.0.1:{0}", proxy.port);
    set(&proxies);
    assert_eq!(lab.sh("ctl fetch box nowhere.test/a"), "http://nowhere.test/a");
    assert_eq!(lab.ctl(&secure).ok().stdout, "secret\n");
    assert_eq!(lab.sh(&format!("ctl fetch box localhost:{}", site.port)), "direct");
    set(&format!("{proxies} no_proxy=example.test,test"));
    assert_eq!(lab.sh(&format!("ctl fetch box intranet.test:{}", site.port)), "direct");
    let [plain, tunnelled] = &proxy.requests()[..] else { panic!("{:?}", proxy.requests()) };
    assert!(plain.contains("Basic bWU6cHc=") && tunnelled.starts_with("CONNECT intranet.test:"));
}

#[test]
fn a_fetch_is_under_the_targets_rules() {
    let lab = Lab::default();
    let site = Website::start(|_| reply(200, HTML, "<p>one<p>two"));
    let url = format!("localhost:{}/?token=hidden", site.port);
    let mut agent = agent_in_app(&lab, Dialect::Current, "");
    assert_eq!(
        agent.call("fetch", json!({ "url": url })).ok().says("one\n\ntwo").fact("status"),
        200
    );
    agent.call("read", json!({ "places": [format!("web:ssh://box/{url}")] })).ok().says("3\ttwo");
    agent
        .call("search", json!({ "query": "two", "places": [format!("web:ssh://box/{url}")] }))
        .ok()
        .says("3:two");
    agent.call("fetch", json!({ "url": url, "place": "local:." })).refuses("protected");
    agent
        .call("read", json!({ "places": [format!("web:ssh://other/{url}")] }))
        .refuses("unknown-target");
    agent
        .call("fetch", json!({ "url": "file:///etc/passwd", "render": true }))
        .refuses("invalid-input");
    let log = lab.sh("ctl audit --json");
    assert!(log.contains(r#""fetch""#) && !log.contains("hidden"), "{log}");

    lab.write(".config/longreach/config.toml", "[targets.box]\nread_only = true");
    lab.ctl(&format!("fetch box '{url}'")).ok();
    lab.ctl("forward box 0:80").refuses("protected");
    lab.write(".config/longreach/config.toml", "[targets.box]\nask = ['network']");
    let before = site.requests().len();
    lab.ctl(&format!("fetch box '{url}' --yes")).refuses("approval-required").says("token=hidden");
    lab.ctl(&format!("read 'web:ssh://box/{url}'")).refuses("approval-required");
    lab.ctl("forward box 0:80").refuses("approval-required");
    assert_eq!(site.requests().len(), before);
}

#[test]
fn a_forwarded_port_carries_both_ways_and_outlasts_its_connection() {
    let lab = lab_with_own_names();
    let (link, server) =
        (lab.link("far", &lab.remote, Shape::GIGABIT), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    lab.ctl(&format!("forward far {port}")).says("cannot listen on port").exits(2);
    lab.ctl("forward far http").refuses("invalid-input");
    let mut command =
        lab.ctl_command(&["forward", "far", &format!("0:{port}"), "--host", "intranet.test"]);
    let (mut forward, local) = Running::start(command.stderr(Stdio::piped()));

    let message: Vec<u8> = (0..6_000_000u32).map(|number| (number % 251) as u8).collect();
    let exchange = || {
        std::thread::scope(|scope| {
            // It only answers at the end of its input.
            scope.spawn(|| {
                let (mut socket, mut all) = (server.accept().unwrap().0, Vec::new());
                socket.read_to_end(&mut all).and_then(|_| socket.write_all(&all)).unwrap();
            });
            let (mut socket, mut answer) =
                (TcpStream::connect(("127.0.0.1", local)).unwrap(), Vec::new());
            socket.write_all(&message).and_then(|()| socket.shutdown(Shutdown::Write)).unwrap();
            socket.read_to_end(&mut answer).unwrap();
            assert!(answer == message);
        })
    };
    exchange();
    let (mut open, _other_end) =
        (TcpStream::connect(("127.0.0.1", local)).unwrap(), server.accept().unwrap());
    link.cut();
    assert_eq!(open.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    exchange();
    // Merely closed, it would listen on in a child that another test has just forked.
    TcpStream::from(std::os::fd::OwnedFd::from(server)).shutdown(Shutdown::Both).unwrap();
    assert!(TcpStream::connect(("127.0.0.1", local)).unwrap().read(&mut [0]).is_err());
    let mut notes = BufReader::new(forward.0.stderr.take().unwrap()).lines();
    assert!(notes.any(|note| note.unwrap().contains("Connection refused")));
}
