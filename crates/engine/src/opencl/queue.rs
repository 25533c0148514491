//! An engine thread's command queue, with transfers that are checked in both directions.
//!
//! `kernels/transfer.cl` has the device's side of the checks.

use std::ops::Range;
use std::sync::Arc;

use pulsefold_opencl::{Buffer, Fault, Queue, Work};
use rayon::prelude::*;

use super::device::Device;
use super::kernels::{AddUp, Call, Checksum, Collect, Confirm, Program};
use super::program::{Built, Source};
use super::records::{CHECKSUMMED, TILE};
use crate::arithmetic::digest;
use crate::timings::{Stopwatch, Timings};

/// Tiles that are fetched at a time.
const MOST_TILES: usize = 1024;
/// Words of an upload that one work-group adds up alone. More are first added up in parts.
pub const SHORT_UPLOAD: usize = 4 * CHECKSUMMED;
/// Words of an upload that one thread of the host adds up at a time.
const HOST_PIECE: usize = 1 << 18;

/// A buffer that is made when it is first needed, and replaced when it is too small.
#[derive(Default)]
pub struct Room(Option<Buffer>);

impl Room {
    /// Makes sure that the buffer has `words` words. Returns whether it is a new one.
    pub fn reserve(&mut self, device: &Device, words: usize) -> Result<bool, Fault> {
        if self
            .0
            .as_ref()
            .is_some_and(|buffer| buffer.words() >= words)
        {
            return Ok(false);
        }
        // The old buffer is freed first, since the device may not have room for both.
        self.0 = None;
        self.0 = Some(device.programs.gpu.buffer(words)?);
        Ok(true)
    }

    pub fn buffer(&self) -> &Buffer {
        self.0.as_ref().expect("room is reserved first")
    }
}

/// A number of operations from its factors, whose product may not fit a 32-bit `usize`.
pub fn cost(factors: &[usize]) -> f64 {
    factors.iter().map(|&factor| factor as f64).product()
}

/// The size of a launch, and the stage that its time counts towards.
#[derive(Clone, Copy)]
pub struct Launch {
    pub stage: &'static str,
    pub groups: usize,
    /// Operations in all the groups.
    pub cost: f64,
}

pub struct CheckedQueue<'a> {
    pub device: &'a Device,
    pub raw: Queue<'a>,
    /// The programs that `launch` has used.
    programs: Vec<Arc<Built>>,
    /// Where kernels put what the host will read.
    outbox: Room,
    /// The starts of the tiles that are being fetched.
    starts: Room,
    /// The sums of the parts of a long upload.
    sums: Room,
}

impl<'a> CheckedQueue<'a> {
    /// A new queue, which calls `pause` between launches.
    pub fn new(
        device: &'a Device,
        pause: &'a (dyn Fn() + Sync),
    ) -> Result<CheckedQueue<'a>, Fault> {
        let mut raw = device.programs.gpu.queue()?;
        raw.set_pause(pause);
        let mut queue = CheckedQueue {
            device,
            raw,
            programs: Vec::new(),
            outbox: Room::default(),
            starts: Room::default(),
            sums: Room::default(),
        };
        queue.program(Program::Search)?;
        Ok(queue)
    }

    /// A program whose only size is the device's group.
    fn program(&mut self, program: Program) -> Result<Arc<Built>, Fault> {
        if let Some(built) = self.programs.iter().find(|built| built.program == program) {
            return Ok(built.clone());
        }
        let source = Source::new(program, self.device.group, "", &[]);
        let built = self.device.programs.get(&source)?;
        self.programs.push(built.clone());
        Ok(built)
    }

    /// Launches a kernel that neither folds nor scores.
    pub fn launch<C: Call>(&mut self, call: C, launch: Launch) -> Result<(), Fault> {
        let built = self.program(C::PROGRAM)?;
        let work = Work {
            groups: 0..launch.groups as u32,
            group_size: built.group,
            cost: launch.cost,
            elements_per_group: 0,
            fetch: false,
            stage: launch.stage,
        };
        self.launch_from(&built, call, work)
    }

    /// Launches a kernel of a program that was built with sizes of its own.
    pub fn launch_from<C: Call>(
        &mut self,
        built: &Built,
        call: C,
        work: Work,
    ) -> Result<(), Fault> {
        self.raw
            .launch(built.kernel::<C>(), call.args().as_ref(), work)
    }

    /// Sends `words` to the start of `room`, which grows if need be.
    pub fn upload(&mut self, room: &mut Room, words: &[u32]) -> Result<(), Fault> {
        room.reserve(self.device, words.len())?;
        self.write(room.buffer(), words.len(), |out| out.copy_from_slice(words))
    }

    /// Sends the `len` words that `fill` sets to the start of `buffer`. If they arrive damaged, the
    /// next read-back fails.
    pub fn write(
        &mut self,
        buffer: &Buffer,
        len: usize,
        fill: impl FnOnce(&mut [u32]),
    ) -> Result<(), Fault> {
        let (mut expected, threads) = (0, &self.device.threads);
        self.raw.write_with(buffer, 0, len, |words| {
            fill(words);
            let sum = |words: &[u32]| words.iter().copied().fold(0, u32::wrapping_add);
            let in_pieces = || {
                words
                    .par_chunks(HOST_PIECE)
                    .map(sum)
                    .reduce(|| 0, u32::wrapping_add)
            };
            expected = match words.len() <= HOST_PIECE {
                true => sum(words),
                false => threads.install(in_pieces),
            };
        })?;
        let launch = |groups, words: usize| Launch {
            stage: "checksums",
            groups,
            cost: cost(&[4, words]),
        };
        let mut room = std::mem::take(&mut self.sums);
        let (mut words, mut len) = (buffer, len);
        if len > SHORT_UPLOAD {
            let parts = len.div_ceil(CHECKSUMMED);
            room.reserve(self.device, parts)?;
            let sums = room.buffer();
            self.launch(AddUp { words, len, sums }, launch(parts, len))?;
            (words, len) = (sums, parts);
        }
        self.launch(
            Confirm {
                words,
                len,
                expected,
            },
            launch(1, SHORT_UPLOAD),
        )?;
        self.sums = room;
        Ok(())
    }

    /// The time of each stage on the device, and then of those that `host` has measured.
    pub fn timings(&mut self, host: &Stopwatch) -> anyhow::Result<Timings> {
        self.raw.finish()?;
        let device = self.raw.timings().stages.iter();
        let device = device.map(|(stage, seconds)| ((*stage).to_owned(), *seconds));
        Ok(device.chain(host.0.iter().cloned()).collect())
    }

    /// On a device where engine threads take turns, waits until it is idle for the next.
    pub fn end_turn(&mut self) -> Result<(), Fault> {
        if self.device.programs.gpu.has_watchdog() {
            self.raw.finish()
        } else {
            Ok(())
        }
    }

    /// Reads back `len` words, which the kernel that `fill` launches puts in the buffer that it is
    /// given. Fails unless they arrive as they were written, and every launch so far has run.
    pub fn ask(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut Self, &Buffer) -> Result<(), Fault>,
    ) -> Result<Vec<u32>, Fault> {
        let mut room = std::mem::take(&mut self.outbox);
        let parts = len.div_ceil(CHECKSUMMED);
        room.reserve(self.device, (len + parts + 1).next_multiple_of(1 << 16))?;
        let outbox = room.buffer();
        fill(self, outbox)?;
        let launch = Launch {
            stage: "checksums",
            groups: parts,
            cost: cost(&[16, parts, CHECKSUMMED]),
        };
        self.launch(Checksum { outbox, len }, launch)?;
        let mut words = vec![0; len + parts + 1];
        self.raw.read(outbox, 0, &mut words)?;
        self.outbox = room;

        if words[len + parts] != self.raw.expected_launch_count() {
            return Err(Fault::wrong_answer(
                "it lost a launch, an upload or its memory, as after a reset",
            ));
        }
        let checksum = |(part, words): (usize, &[u32])| {
            let places = (part * CHECKSUMMED..).zip(words);
            places.fold(0_u32, |sum, (place, &word)| {
                sum.wrapping_add(digest(place as u32, 0, word as i32) as u32)
            })
        };
        let checksums = words[..len].chunks(CHECKSUMMED).enumerate().map(checksum);
        if !checksums.eq(words[len..len + parts].iter().copied()) {
            return Err(Fault::wrong_answer("what was read back fails its checksum"));
        }
        words.truncate(len);
        Ok(words)
    }

    /// Reads back `TILE` words from each of `starts` in `words`, with zeros for those from `len` on.
    pub fn fetch_tiles(
        &mut self,
        words: &Buffer,
        len: usize,
        starts: &[u32],
    ) -> Result<Vec<i32>, Fault> {
        let mut all = Vec::with_capacity(starts.len() * TILE);
        let mut room = std::mem::take(&mut self.starts);
        room.reserve(self.device, MOST_TILES)?;
        for some in starts.chunks(MOST_TILES) {
            self.upload(&mut room, some)?;
            let (starts, count) = (room.buffer(), some.len() * TILE);
            let launch = Launch {
                stage: "peaks",
                groups: some.len(),
                cost: cost(&[4, count]),
            };
            let tiles = self.ask(count, |queue, out| {
                queue.launch(
                    Collect {
                        words,
                        len,
                        starts,
                        out,
                    },
                    launch,
                )
            })?;
            all.extend_from_slice(bytemuck::cast_slice(&tiles));
        }
        self.starts = room;
        Ok(all)
    }

    /// Reads back the stretch `words` of `buffer`.
    pub fn fetch(&mut self, buffer: &Buffer, words: Range<usize>) -> Result<Vec<i32>, Fault> {
        let starts: Vec<u32> = words
            .clone()
            .step_by(TILE)
            .map(|start| start as u32)
            .collect();
        let mut all = self.fetch_tiles(buffer, words.end, &starts)?;
        all.truncate(words.len());
        Ok(all)
    }
}
