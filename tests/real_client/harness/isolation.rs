//! Keeping the client off the network.

use std::cell::Cell;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

/// Gives this thread, and the threads and processes that it starts, a network with only loopback,
/// the host name `localhost` and System V memory of their own.
///
/// That takes root. Otherwise the client's configuration alone keeps it on loopback.
pub fn enter() {
    thread_local!(static ENTERED: Cell<bool> = const { Cell::new(false) });
    let spaces = libc::CLONE_NEWNET | libc::CLONE_NEWUTS | libc::CLONE_NEWIPC;
    // SAFETY: takes no pointers, and changes only the calling thread.
    if ENTERED.replace(true) || unsafe { libc::unshare(spaces) } != 0 {
        return;
    }
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    // SAFETY: all zeroes is a valid `ifreq`, and the name and the request outlive their calls.
    unsafe {
        assert_eq!(libc::sethostname(c"localhost".as_ptr(), 9), 0);
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        assert_eq!(
            libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request),
            0
        );
    }
}
