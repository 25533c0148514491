<app_config>
    <!-- Two tasks to a GPU, and one thread to a CPU task. A task with more threads does not start
         while you allow BOINC fewer CPUs than that. -->
    <app>
        <name>pulsefold</name>
        <fraction_done_exact/>
        <gpu_versions>
            <gpu_usage>0.5</gpu_usage>
            <cpu_usage>0.2</cpu_usage>
        </gpu_versions>
    </app>
    <app_version>
        <app_name>pulsefold</app_name>
        <plan_class>mt</plan_class>
        <avg_ncpus>1</avg_ncpus>
    </app_version>
</app_config>
