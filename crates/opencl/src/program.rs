//! Programs, built through the binary cache, and their kernels.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use opencl3::kernel::{CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_WORK_GROUP_SIZE};
use opencl3::program::{CL_PROGRAM_BINARIES, CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BUILD_LOG};

use super::api::{self, Failed, Handle};
use super::cache::{Entry, name_for};
use super::fault::Fault;
use super::gpu::Shared;
use super::pace::Pace;
use super::watch::InDriver;

/// A binary that a driver says is larger than this is not kept.
const LARGEST_BINARY: usize = 16 << 20;

/// A built program.
pub struct Program {
    shared: Arc<Shared>,
    handle: Handle,
    /// Its name in the cache, and the stem of its kernels' names in the profile.
    key: String,
    /// Its source and options, while it is a cached binary that may yet turn out stale.
    fallback: Option<(String, String)>,
    /// What took its place when it did.
    rebuilt: OnceLock<Box<Result<Program, Fault>>>,
}

impl Program {
    pub(super) fn new(shared: &Arc<Shared>, source: &str, options: &str) -> Result<Program, Fault> {
        let _inside = InDriver::slow();
        let version = env!("CARGO_PKG_VERSION");
        let key = name_for(&[source, options, &shared.id.fingerprint(), version]);
        let why = match shared.binaries.get(&key) {
            Entry::Missing => "not in the cache",
            Entry::Damaged => "the cached copy is damaged",
            Entry::Whole(_) if shared.settings.rebuild => "the cached copy is suspect",
            Entry::Whole(binary) => match Program::from_binary(shared, &key, &binary, options) {
                Ok(mut program) => {
                    log::debug!("loaded kernels from the cache");
                    program.fallback = Some((source.to_owned(), options.to_owned()));
                    return Ok(program);
                }
                Err(_) => "the driver refused the cached copy",
            },
        };
        Program::from_source(shared, &key, source, options, why)
    }

    fn from_binary(
        shared: &Arc<Shared>,
        key: &str,
        binary: &[u8],
        options: &str,
    ) -> Result<Program, Fault> {
        let (bytes, length, mut status) = (binary.as_ptr(), binary.len(), 0);
        let call = shared.api.clCreateProgramWithBinary;
        // SAFETY: one device, with one binary of the stated length.
        let handle = api::create("clCreateProgramWithBinary", |code| unsafe {
            call(
                shared.context,
                1,
                &shared.device,
                &length,
                &bytes,
                &mut status,
                code,
            )
        })?;
        let program = Program::holding(shared, handle, key);
        api::check("clCreateProgramWithBinary", status)?;
        program.build(options)
    }

    fn from_source(
        shared: &Arc<Shared>,
        key: &str,
        source: &str,
        options: &str,
        why: &str,
    ) -> Result<Program, Fault> {
        let started = Instant::now();
        shared.binaries.remove(key);
        // The final NUL is for drivers that ignore the length.
        let text = [source.as_bytes(), b"\0"].concat();
        let (bytes, length) = (text.as_ptr(), source.len());
        // SAFETY: one string of the stated length.
        let made = api::create("clCreateProgramWithSource", |code| unsafe {
            (shared.api.clCreateProgramWithSource)(shared.context, 1, &bytes, &length, code)
        });
        let handle = made.map_err(|failed| shared.note(failed.into()))?;
        let program = Program::holding(shared, handle, key).build(options)?;
        if shared.binaries.is_kept()
            && let Some(binary) = program.binary()
        {
            shared.binaries.put(key, &binary);
        }
        log::debug!(
            "built kernels in {:.2} s: {why}",
            started.elapsed().as_secs_f64()
        );
        Ok(program)
    }

    fn holding(shared: &Arc<Shared>, handle: Handle, key: &str) -> Program {
        Program {
            shared: Arc::clone(shared),
            handle,
            key: key.to_owned(),
            fallback: None,
            rebuilt: OnceLock::new(),
        }
    }

    fn build(self, options: &str) -> Result<Program, Fault> {
        let Shared { api, device, .. } = &*self.shared;
        let options = CString::new(options).unwrap_or_default();
        // SAFETY: one device, options that end with a NUL, and no callback.
        let code = unsafe {
            (api.clBuildProgram)(self.handle, 1, device, options.as_ptr(), null(), null_mut())
        };
        // Any code may come with a log: NVIDIA's assembler reports its limits as -42.
        if let Err(failed) = api::check("clBuildProgram", code) {
            // SAFETY: the helper sizes the buffer.
            let log = api::text("clGetProgramBuildInfo", |size, out, got| unsafe {
                (api.clGetProgramBuildInfo)(
                    self.handle,
                    *device,
                    CL_PROGRAM_BUILD_LOG,
                    size,
                    out,
                    got,
                )
            });
            return Err(Fault::Build {
                reason: failed.to_string(),
                log: log.unwrap_or_default(),
            });
        }
        Ok(self)
    }

    fn binary(&self) -> Option<Vec<u8>> {
        let call = self.shared.api.clGetProgramInfo;
        // SAFETY: the context has one device, so there is one size.
        let size = api::number("clGetProgramInfo", |size, out, got| unsafe {
            call(self.handle, CL_PROGRAM_BINARY_SIZES, size, out, got)
        });
        let mut binary = vec![
            0u8;
            size.ok()
                .filter(|size| (1..=LARGEST_BINARY).contains(size))?
        ];
        let mut place = binary.as_mut_ptr();
        let out = (&raw mut place).cast();
        // SAFETY: one pointer, to as many bytes as the driver asked for.
        let code = unsafe {
            call(
                self.handle,
                CL_PROGRAM_BINARIES,
                size_of::<usize>(),
                out,
                null_mut(),
            )
        };
        (code == 0).then_some(binary)
    }

    /// A new copy of a kernel. Threads may share one, but do not wait on each other with one each.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Fault> {
        let _inside = InDriver::slow();
        match (self.find(name), &self.fallback) {
            (Ok(kernel), _) => Ok(kernel),
            (Err(_), Some((source, options))) => {
                let why = "the cached copy lacks a kernel";
                let rebuild = || {
                    Box::new(Program::from_source(
                        &self.shared,
                        &self.key,
                        source,
                        options,
                        why,
                    ))
                };
                let rebuilt = &**self.rebuilt.get_or_init(rebuild);
                rebuilt.as_ref().map_err(Fault::clone)?.kernel(name)
            }
            (Err(failed), None) => Err(Fault::Build {
                reason: format!("{name}: {failed}"),
                log: String::new(),
            }),
        }
    }

    fn find(&self, name: &str) -> Result<Kernel, Failed> {
        let shared = &self.shared;
        let text = CString::new(name).unwrap_or_default();
        // SAFETY: the program is built, and the name ends with a NUL.
        let handle = api::create("clCreateKernel", |code| unsafe {
            (shared.api.clCreateKernel)(self.handle, text.as_ptr(), code)
        })?;
        let mut kernel = Kernel {
            shared: Arc::clone(shared),
            handle,
            name: name.to_owned(),
            max_work_group: 0,
            local_memory: 0,
            pace: shared.pace(format!("{name} {}", &self.key[..12])),
            state: Mutex::default(),
        };
        let call = shared.api.clGetKernelWorkGroupInfo;
        let ask = |what| {
            // SAFETY: the helper sizes the buffer.
            move |size, out, got| unsafe { call(handle, shared.device, what, size, out, got) }
        };
        let most: usize = api::number("clGetKernelWorkGroupInfo", ask(CL_KERNEL_WORK_GROUP_SIZE))?;
        kernel.max_work_group = most.min(shared.info.max_work_group);
        kernel.local_memory =
            api::number("clGetKernelWorkGroupInfo", ask(CL_KERNEL_LOCAL_MEM_SIZE))?;
        Ok(kernel)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.shared
            .release(self.shared.api.clReleaseProgram, self.handle);
    }
}

/// A kernel whose first parameters are `global uint* ledger, uint first_group`. It may outlive
/// its program.
pub struct Kernel {
    shared: Arc<Shared>,
    pub(super) handle: Handle,
    name: String,
    max_work_group: usize,
    local_memory: u64,
    pub(super) pace: Arc<Mutex<Pace>>,
    pub(super) state: Mutex<KernelState>,
}

#[derive(Default)]
pub(super) struct KernelState {
    /// What each argument was last set to, so that most need not be set again.
    pub arguments: Vec<Option<u64>>,
    pub has_launched: bool,
}

impl Kernel {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The most work-items in a group of this kernel on this device.
    pub fn max_work_group(&self) -> usize {
        self.max_work_group
    }

    /// The bytes of local memory that a group uses.
    pub fn local_memory(&self) -> u64 {
        self.local_memory
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.shared
            .release(self.shared.api.clReleaseKernel, self.handle);
    }
}
