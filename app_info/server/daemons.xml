<!-- These go inside <daemons> in the project's config.xml. -->
<!-- Put nothing after a script's name: a server from 1.6.1 on would then pass it no arguments. -->
<daemon>
    <cmd>script_validator --app pulsefold --init_script pulsefold_validate --compare_script pulsefold_compare --credit_from_wu</cmd>
    <output>pulsefold_validator.log</output>
    <pid_file>pulsefold_validator.pid</pid_file>
</daemon>
<daemon>
    <cmd>script_assimilator --app pulsefold --script pulsefold_assimilate</cmd>
    <output>pulsefold_assimilator.log</output>
    <pid_file>pulsefold_assimilator.pid</pid_file>
</daemon>
