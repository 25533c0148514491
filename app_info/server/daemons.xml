<!-- These go inside <daemons> in the project's config.xml. -->
<daemon>
    <cmd>script_validator --app pulsefold --init_script "pulsefold_validate files" --compare_script "pulsefold_compare files files2"</cmd>
</daemon>
<daemon>
    <cmd>script_assimilator --app pulsefold --script "pulsefold_assimilate wu_id files"</cmd>
</daemon>
