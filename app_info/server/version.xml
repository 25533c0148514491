<version>
    <file>
        <physical_name>PROGRAM</physical_name>
        <main_program/>
    </file>
    <api_version>7.20.5</api_version>
</version>
