//! A loopback relay in front of an API server, to break the network on purpose.

use std::{
    io,
    sync::atomic::{AtomicU32, Ordering},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinSet,
};

use crate::RUNTIME;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    Flowing,
    /// All is held, as in a partition, and delivered late.
    Stalled,
    /// Connections are closed at once.
    Cut,
    /// Requests arrive, and their replies are lost.
    DroppingReplies,
}

#[derive(Clone, Copy)]
struct State {
    traffic: Traffic,
    /// A connection ends when this changes.
    cuts: u64,
}

pub struct Relay {
    pub port: u16,
    state: watch::Sender<State>,
    _task: JoinSet<()>,
}

impl Relay {
    pub fn start(target: u16) -> io::Result<Self> {
        Self::start_at(("127.0.0.1", 0), target)
    }

    /// On another address than loopback, for real pods.
    pub fn start_at(address: (&str, u16), target: u16) -> io::Result<Self> {
        let listener = RUNTIME.block_on(TcpListener::bind(address))?;
        let port = listener.local_addr()?.port();
        let (state, receiver) = watch::channel(State { traffic: Traffic::Flowing, cuts: 0 });
        let accept = async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target, receiver.clone()));
            }
        };
        let mut task = JoinSet::new();
        task.spawn_on(accept, RUNTIME.handle());
        Ok(Self { port, state, _task: task })
    }

    pub fn set(&self, traffic: Traffic) {
        self.state.send_modify(|state| {
            // A TLS stream with a hole in it is of no more use.
            state.cuts += u64::from(traffic == Traffic::Cut || state.traffic == Traffic::DroppingReplies);
            state.traffic = traffic;
        });
    }

    /// Closes the open connections, with all that they hold, and lets new ones through.
    pub fn sever(&self) {
        self.state.send_modify(|state| *state = State { traffic: Traffic::Flowing, cuts: state.cuts + 1 });
    }
}

async fn carry(mut client: TcpStream, target: u16, mut state: watch::Receiver<State>) -> io::Result<()> {
    let cuts = state.borrow().cuts;
    unstalled(&mut state).await?;
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let (requests, replies) = (state.clone(), state.clone());
    // The client's first message only opens the TLS handshake, whose answer is no reply.
    let sent = AtomicU32::new(0);
    let pass_request = |_| {
        sent.fetch_add(1, Ordering::Relaxed);
        true
    };
    let pass_reply = |traffic| traffic != Traffic::DroppingReplies || sent.load(Ordering::Relaxed) <= 1;
    tokio::select! {
        biased;
        _ = state.wait_for(|state| state.cuts != cuts || state.traffic == Traffic::Cut) => Ok(()),
        ended = pump(from_client, to_server, requests, pass_request) => ended,
        ended = pump(from_server, to_client, replies, pass_reply) => ended,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut state: watch::Receiver<State>,
    may_pass: impl Fn(Traffic) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        let traffic = unstalled(&mut state).await?;
        if length == 0 {
            return Ok(());
        }
        if may_pass(traffic) {
            to.write_all(&buffer[..length]).await?;
        }
    }
}

async fn unstalled(state: &mut watch::Receiver<State>) -> io::Result<Traffic> {
    Ok(state.wait_for(|state| state.traffic != Traffic::Stalled).await.map_err(io::Error::other)?.traffic)
}
