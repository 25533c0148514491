//! `app_config.xml`: tasks to a GPU, and threads to a task. What the volunteer set there stays
//! unless an option says otherwise.

use super::request::Request;
use super::versions::{CPU_CLASS, CPU_PER_GPU_TASK};
use crate::deploy::markup::{Document, Element};

/// The settings of our app that hold once the file is updated.
pub struct Tuning {
    pub threads: f64,
    pub tasks_per_gpu: f64,
}

/// The `<app>` entry of `app`. If there are several, the client obeys the last.
fn app_entry<'a>(document: &'a Document, app: &str) -> Option<Element<'a>> {
    let mut entries = document.entries().into_iter();
    entries.rfind(|entry| entry.name == "app" && entry.value("name") == app)
}

/// The last `<app_version>` entry for the CPU tasks of `app`.
fn cpu_entry<'a>(document: &'a Document, app: &str) -> Option<Element<'a>> {
    document.entries().into_iter().rfind(|entry| {
        entry.name == "app_version"
            && entry.value("app_name") == app
            && entry.value("plan_class") == CPU_CLASS
    })
}

/// The value of an entry's child `name`, if that is a positive number.
fn number(entry: Option<Element>, name: &str) -> Option<f64> {
    let value = entry?.value(name).parse().ok();
    value.filter(|number: &f64| number.is_finite() && *number > 0.0)
}

/// From client 8.2.14 on, a task that wants more CPUs than the volunteer's limit never starts. That
/// limit can fall to one at any time.
const DEFAULT_THREADS: u32 = 1;

/// Brings the entries of our app up to date, and returns the settings that then hold.
pub fn update(document: &mut Document, app: &str, request: &Request) -> Tuning {
    let Request {
        cpu,
        threads,
        tasks_per_gpu,
        ..
    } = request;
    let mut missing = Vec::new();
    if app_entry(document, app).is_none() {
        missing.push(format!(
            "<app>
        <name>{app}</name>
        <fraction_done_exact/>
        <gpu_versions>
            <gpu_usage>1</gpu_usage>
            <cpu_usage>{CPU_PER_GPU_TASK}</cpu_usage>
        </gpu_versions>
    </app>"
        ));
    }
    if cpu_entry(document, app).is_none() {
        missing.push(format!(
            "<app_version>
        <app_name>{app}</app_name>
        <plan_class>{CPU_CLASS}</plan_class>
        <avg_ncpus>{DEFAULT_THREADS}</avg_ncpus>
    </app_version>"
        ));
    }
    document.prepend(&missing);
    // Without a CPU version, the client would show a notice about its entry at every start.
    while let Some(unused) = cpu_entry(document, app)
        .filter(|_| !cpu)
        .map(|entry| entry.span)
    {
        document.remove(|entry| entry.span == unused);
    }

    if let Some((threads, entry)) = threads.zip(cpu_entry(document, app)) {
        document.set(entry.span, None, "avg_ncpus", &threads.to_string());
    }
    if let Some(tasks) = *tasks_per_gpu {
        // The share is rounded down, or the shares of all the tasks would add up to more than 1.
        let mut values = vec![("gpu_usage", f64::from(1000 / tasks) / 1000.0)];
        // The client ignores `gpu_usage` unless `cpu_usage` is given too.
        if number(app_entry(document, app), "cpu_usage").is_none() {
            values.push(("cpu_usage", CPU_PER_GPU_TASK));
        }
        for (name, value) in values {
            if let Some(entry) = app_entry(document, app) {
                document.set(entry.span, Some("gpu_versions"), name, &value.to_string());
            }
        }
    }
    let share = number(app_entry(document, app), "gpu_usage").unwrap_or(1.0);
    Tuning {
        threads: number(cpu_entry(document, app), "avg_ncpus").unwrap_or(DEFAULT_THREADS.into()),
        tasks_per_gpu: (1.0 / share).floor().max(1.0),
    }
}
