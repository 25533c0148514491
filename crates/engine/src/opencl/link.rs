//! A lane's line to the device: launches, and transfers that are checked both ways.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::device::{Built, Device};
use crate::arithmetic::digest;
use pulsefold_opencl::{Arg, Buffer, Fault, Queue, Work};

/// `TILE` in `kernels/peaks.cl`.
pub const TILE: usize = 1024;
/// `SEALED` in `kernels/seal.cl`.
const SEALED: usize = 4096;
/// Tiles fetched at a time.
const MOST_TILES: usize = 1024;

/// A buffer that is made when it is first needed, and replaced when it is too small.
#[derive(Default)]
pub struct Room(Option<Buffer>);

impl Room {
    /// Whether the buffer is a new one.
    pub fn reserve(&mut self, device: &Device, words: usize) -> Result<bool, Fault> {
        if self
            .0
            .as_ref()
            .is_some_and(|buffer| buffer.words() >= words)
        {
            return Ok(false);
        }
        self.0 = None;
        self.0 = Some(device.programs.gpu.buffer(words)?);
        Ok(true)
    }

    pub fn buffer(&self) -> &Buffer {
        self.0.as_ref().expect("room is reserved first")
    }

    pub fn arg(&self) -> Arg<'_> {
        Arg::Buffer(self.buffer())
    }
}

/// A size or a place as a kernel's argument. The plan's limits keep all of them within 32 bits.
pub fn number(value: usize) -> Arg<'static> {
    Arg::U32(value as u32)
}

pub struct Link<'a> {
    pub device: &'a Device,
    pub queue: Queue<'a>,
    search: Arc<Built>,
    outbox: Room,
    starts: Room,
    sums: Room,
}

/// What a launch is for and how large it is.
pub struct Step {
    pub stage: &'static str,
    pub kernel: &'static str,
    pub groups: usize,
    /// Operations in all.
    pub cost: usize,
}

impl<'a> Link<'a> {
    pub fn new(device: &'a Device, pause: &'a (dyn Fn() + Sync)) -> Result<Link<'a>, Fault> {
        let mut queue = device.programs.gpu.queue()?;
        queue.set_pause(pause);
        let search = device.program("search")?;
        Ok(Link {
            device,
            queue,
            search,
            outbox: Room::default(),
            starts: Room::default(),
            sums: Room::default(),
        })
    }

    /// Launches a kernel that every search needs.
    pub fn launch(&mut self, step: Step, args: &[Arg]) -> Result<(), Fault> {
        self.launch_from(&self.search.clone(), step, args)
    }

    pub fn launch_from(&mut self, program: &Built, step: Step, args: &[Arg]) -> Result<(), Fault> {
        let work = Work {
            groups: 0..step.groups as u32,
            group_size: self.device.group,
            cost: step.cost as f64,
            elements_per_group: 0,
            fetch: false,
            stage: step.stage,
        };
        self.queue.launch(program.kernel(step.kernel), args, work)
    }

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
        let mut expected = 0;
        self.queue.write_with(buffer, 0, len, |words| {
            fill(words);
            let sum = |words: &[u32]| {
                words
                    .iter()
                    .fold(0, |sum: u32, &word| sum.wrapping_add(word))
            };
            expected = match words.len() <= 1 << 18 {
                true => sum(words),
                false => self.device.threads.install(|| {
                    words
                        .par_chunks(1 << 18)
                        .map(sum)
                        .reduce(|| 0, u32::wrapping_add)
                }),
            };
        })?;
        let step = |kernel, groups, words: usize| Step {
            stage: "checksums",
            kernel,
            groups,
            cost: 4 * words,
        };
        let (mut words, mut sums) = (
            [Arg::Buffer(buffer), number(len)],
            std::mem::take(&mut self.sums),
        );
        if len > 4 * SEALED {
            let parts = len.div_ceil(SEALED);
            sums.reserve(self.device, parts)?;
            self.launch(
                step("add_up", parts, len),
                &[words[0], words[1], sums.arg()],
            )?;
            words = [sums.arg(), number(parts)];
        }
        self.launch(
            step("confirm", 1, 4 * SEALED),
            &[words[0], words[1], Arg::U32(expected)],
        )?;
        self.sums = sums;
        Ok(())
    }

    /// Leaves the device idle for the lane whose turn is next.
    pub fn end_turn(&mut self) -> Result<(), Fault> {
        if self.device.programs.gpu.has_watchdog() {
            self.queue.finish()
        } else {
            Ok(())
        }
    }

    /// Launches a kernel whose last argument, after `args`, is where it puts `len` words, and
    /// reads those back. Fails unless they arrive as they were written, and every launch so far ran.
    pub fn ask(&mut self, step: Step, args: &[Arg], len: usize) -> Result<Vec<u32>, Fault> {
        let mut outbox = std::mem::take(&mut self.outbox);
        let parts = len.div_ceil(SEALED);
        outbox.reserve(self.device, (len + parts + 1).next_multiple_of(1 << 16))?;
        self.launch(step, &[args, &[outbox.arg()]].concat())?;
        let seal = Step {
            stage: "checksums",
            kernel: "seal",
            groups: parts,
            cost: 16 * parts * SEALED,
        };
        self.launch(seal, &[outbox.arg(), number(len)])?;
        let mut words = vec![0; len + parts + 1];
        self.queue.read(outbox.buffer(), 0, &mut words)?;
        self.outbox = outbox;

        if words[len + parts] != self.queue.expected_launch_count() {
            return Err(Fault::wrong_answer(
                "it lost a launch, an upload or its memory, as after a reset",
            ));
        }
        let checksum = |(part, words): (usize, &[u32])| {
            let places = (part * SEALED..).zip(words);
            places.fold(0_u32, |sum, (place, &word)| {
                sum.wrapping_add(digest(place as u32, 0, word as i32) as u32)
            })
        };
        if !words[..len]
            .chunks(SEALED)
            .enumerate()
            .map(checksum)
            .eq(words[len..len + parts].iter().copied())
        {
            return Err(Fault::wrong_answer("what was read back fails its checksum"));
        }
        words.truncate(len);
        Ok(words)
    }

    /// A tile's worth of words from each of `starts` in the first `len` words of `buffer`.
    pub fn fetch_tiles(
        &mut self,
        buffer: &Buffer,
        len: usize,
        starts: &[u32],
    ) -> Result<Vec<i32>, Fault> {
        let mut all = Vec::with_capacity(starts.len() * TILE);
        let mut room = std::mem::take(&mut self.starts);
        room.reserve(self.device, MOST_TILES)?;
        for starts in starts.chunks(MOST_TILES) {
            self.upload(&mut room, starts)?;
            let words = starts.len() * TILE;
            let step = Step {
                stage: "peaks",
                kernel: "collect",
                groups: starts.len(),
                cost: 4 * words,
            };
            let words = self.ask(step, &[Arg::Buffer(buffer), number(len), room.arg()], words)?;
            all.extend_from_slice(bytemuck::cast_slice(&words));
        }
        self.starts = room;
        Ok(all)
    }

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
