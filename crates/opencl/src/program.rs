//! Programs, built through the binary cache, and their kernels.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use opencl3::kernel::{CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_WORK_GROUP_SIZE};
use opencl3::program::{CL_PROGRAM_BINARIES, CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BUILD_LOG};

use crate::api::{self, Failed, Handle};
use crate::cache::{Entry, name_for};
use crate::compiling;
use crate::context::Context;
use crate::fault::Fault;
use crate::pace::Pace;
use crate::watch::InDriver;

/// The size of the largest binary that is cached. A driver may claim any size.
const LARGEST_BINARY: usize = 16 << 20;

/// A built program.
pub struct Program {
    context: Arc<Context>,
    handle: Handle,
    /// Its name in the cache, and the stem of its kernels' names in the profile.
    key: String,
    /// The name, source and options of a program that came from a cached binary, which may yet turn
    /// out to lack a kernel.
    fallback: Option<[String; 3]>,
    /// The program that was built from `fallback` when a kernel was missing.
    rebuilt: OnceLock<Box<Result<Program, Fault>>>,
}

impl Program {
    /// Loads the program from the cache, or builds it from source if the cached copy cannot be
    /// used.
    pub(crate) fn new(
        context: &Arc<Context>,
        name: &str,
        source: &str,
        options: &str,
    ) -> Result<Program, Fault> {
        let _inside = InDriver::slow();
        let version = env!("CARGO_PKG_VERSION");
        let key = name_for(&[source, options, &context.id.fingerprint(), version]);
        if context.settings.uncompilable.contains(&key) {
            return Err(Fault::Uncompilable(name.to_owned()));
        }
        let why = match context.binaries.get(&key) {
            Entry::Missing => "not in the cache",
            Entry::Damaged => "the cached copy is damaged",
            Entry::Whole(_) if context.settings.rebuild => "the cached copy is suspect",
            Entry::Whole(binary) => match Program::from_binary(context, &key, &binary, options) {
                Ok(mut program) => {
                    log::debug!("loaded kernels from the cache");
                    program.fallback = Some([name, source, options].map(str::to_owned));
                    return Ok(program);
                }
                Err(_) => "the driver refused the cached copy",
            },
        };
        Program::from_source(context, &key, name, source, options, why)
    }

    fn from_binary(
        context: &Arc<Context>,
        key: &str,
        binary: &[u8],
        options: &str,
    ) -> Result<Program, Fault> {
        let (bytes, length, mut status) = (binary.as_ptr(), binary.len(), 0);
        let call = context.api.clCreateProgramWithBinary;
        // SAFETY: one device, with one binary of the stated length.
        let handle = api::create("clCreateProgramWithBinary", |code| unsafe {
            call(
                context.handle,
                1,
                &context.device,
                &length,
                &bytes,
                &mut status,
                code,
            )
        })?;
        let program = Program::holding(context, handle, key);
        api::check("clCreateProgramWithBinary", status)?;
        program.build(options)
    }

    /// Compiles the program and caches its binary. `why` is the reason for the log.
    fn from_source(
        context: &Arc<Context>,
        key: &str,
        name: &str,
        source: &str,
        options: &str,
        why: &str,
    ) -> Result<Program, Fault> {
        let started = Instant::now();
        context.binaries.remove(key);
        // The final NUL is for drivers that ignore the length.
        let text = [source.as_bytes(), b"\0"].concat();
        let (bytes, length) = (text.as_ptr(), source.len());
        // SAFETY: one string of the stated length.
        let made = api::create("clCreateProgramWithSource", |code| unsafe {
            (context.api.clCreateProgramWithSource)(context.handle, 1, &bytes, &length, code)
        });
        let handle = made.map_err(|failed| context.note(failed.into()))?;
        // Some drivers finish compiling only when the binary is asked for.
        let program = compiling::announced(key, name, || {
            let program = Program::holding(context, handle, key).build(options)?;
            if context.binaries.is_enabled()
                && let Some(binary) = program.binary()
            {
                context.binaries.put(key, &binary);
            }
            Ok::<_, Fault>(program)
        })?;
        log::debug!(
            "built kernels in {:.2} s: {why}",
            started.elapsed().as_secs_f64()
        );
        Ok(program)
    }

    /// Takes ownership of `handle`, so that it is released even if the build fails.
    fn holding(context: &Arc<Context>, handle: Handle, key: &str) -> Program {
        Program {
            context: Arc::clone(context),
            handle,
            key: key.to_owned(),
            fallback: None,
            rebuilt: OnceLock::new(),
        }
    }

    fn build(self, options: &str) -> Result<Program, Fault> {
        let Context { api, device, .. } = &*self.context;
        let options = CString::new(options).unwrap_or_default();
        // SAFETY: one device, options that end with a NUL, and no callback.
        let code = unsafe {
            (api.clBuildProgram)(self.handle, 1, device, options.as_ptr(), null(), null_mut())
        };
        // Every error counts as a failed build and may come with a log. For example, NVIDIA's
        // assembler reports a kernel that exceeds its limits as -42 (`CL_INVALID_BINARY`).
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

    /// The compiled program, if the driver gives it and its size is credible.
    fn binary(&self) -> Option<Vec<u8>> {
        let call = self.context.api.clGetProgramInfo;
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

    /// A new copy of the kernel `name`. Threads may share a copy, but then wait for each other at
    /// every launch.
    pub fn kernel(&self, name: &str) -> Result<Kernel, Fault> {
        let _inside = InDriver::slow();
        let found = match self.fallback {
            None => compiling::announced(&self.key, name, || self.find(name)),
            Some(_) => self.find(name),
        };
        match (found, &self.fallback) {
            (Ok(kernel), _) => Ok(kernel),
            (Err(_), Some([program, source, options])) => {
                let why = "the cached copy lacks a kernel";
                let rebuild = || {
                    Box::new(Program::from_source(
                        &self.context,
                        &self.key,
                        program,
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

    /// Creates a kernel and asks for its limits.
    fn find(&self, name: &str) -> Result<Kernel, Failed> {
        let context = &self.context;
        let text = CString::new(name).unwrap_or_default();
        // SAFETY: the program is built, and the name ends with a NUL.
        let handle = api::create("clCreateKernel", |code| unsafe {
            (context.api.clCreateKernel)(self.handle, text.as_ptr(), code)
        })?;
        let mut kernel = Kernel {
            context: Arc::clone(context),
            handle,
            name: name.to_owned(),
            max_work_group: 0,
            local_memory: 0,
            pace: context.pace(format!("{name} {}", &self.key[..12])),
            state: Mutex::default(),
        };
        let call = context.api.clGetKernelWorkGroupInfo;
        let ask = |what| {
            // SAFETY: the helper sizes the buffer.
            move |size, out, got| unsafe { call(handle, context.device, what, size, out, got) }
        };
        let most: usize = api::number("clGetKernelWorkGroupInfo", ask(CL_KERNEL_WORK_GROUP_SIZE))?;
        kernel.max_work_group = most.min(context.info.max_work_group);
        kernel.local_memory =
            api::number("clGetKernelWorkGroupInfo", ask(CL_KERNEL_LOCAL_MEM_SIZE))?;
        Ok(kernel)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.context
            .release(self.context.api.clReleaseProgram, self.handle);
    }
}

/// A compiled kernel, which may outlive its program.
///
/// Its first two parameters must be `global uint* launch_counter, uint first_group`, which the
/// [`Queue`](crate::Queue) supplies. One work-item of each launch should add 1 to the counter; see
/// [`Queue::expected_launch_count`](crate::Queue::expected_launch_count).
pub struct Kernel {
    context: Arc<Context>,
    pub(crate) handle: Handle,
    name: String,
    max_work_group: usize,
    local_memory: u64,
    pub(crate) pace: Arc<Mutex<Pace>>,
    pub(crate) state: Mutex<KernelState>,
}

/// The part of a kernel that launches change.
#[derive(Default)]
pub(crate) struct KernelState {
    /// What each argument was last set to, so that most need not be set again.
    pub arguments: Vec<Option<u64>>,
    /// Whether the driver has ever accepted a launch of it.
    pub has_launched: bool,
}

impl Kernel {
    /// Its name in the source.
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
        self.context
            .release(self.context.api.clReleaseKernel, self.handle);
    }
}
