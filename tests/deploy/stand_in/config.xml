<?xml version="1.0" ?>
<boinc>
    <config>
        <db_name>pf</db_name>
        <db_host>localhost</db_host>
        <db_user>pf</db_user>
        <db_passwd>a&amp;b c</db_passwd>
        <download_dir>download</download_dir>
        <uldl_dir_fanout>1024</uldl_dir_fanout>
        <one_result_per_user_per_wu>0</one_result_per_user_per_wu>
    </config>
    <daemons>
        <daemon><cmd>feeder -d 3</cmd></daemon>
        <daemon><cmd>transitioner -d 3</cmd></daemon>
        <daemon><cmd>file_deleter -d 3</cmd></daemon>
    </daemons>
</boinc>
