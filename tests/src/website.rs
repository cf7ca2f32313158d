//! A small HTTP server on loopback, which also stands in for a proxy.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

pub struct Website {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

/// A whole answer. `headers` end in CRLF.
pub fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n",
        body.as_ref().len()
    );
    [head.as_bytes(), body.as_ref()].concat()
}

impl Website {
    /// `answer` gets what a request names: a path, or for a proxy a URL. A `CONNECT` to
    /// `intranet.test` leads to that port on loopback.
    pub fn start(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let site = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = site.requests.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (answer, requests) = (answer.clone(), requests.clone());
                std::thread::spawn(move || serve(socket, &*answer, &requests));
            }
        });
        site
    }

    /// The head of each so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

fn serve(
    mut socket: TcpStream,
    answer: &dyn Fn(&str) -> Vec<u8>,
    requests: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(socket.try_clone()?), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let Some(subject) = head.split(' ').nth(1) else { return Ok(()) };
    requests.lock().push(head.clone());
    let Some(port) = subject.strip_prefix("intranet.test:") else {
        return socket.write_all(&answer(subject));
    };
    let mut onward = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut back = onward.try_clone()?;
    std::thread::spawn(move || {
        io::copy(&mut reader, &mut onward).and_then(|_| onward.shutdown(Shutdown::Write))
    });
    io::copy(&mut back, &mut socket).and_then(|_| socket.shutdown(Shutdown::Write))
}
