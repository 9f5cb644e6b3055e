<?xml version="1.0"?>
<ruleset name="scheduld">
    <arg name="extensions" value="php"/>
    <rule ref="PSR12">
        <!-- The client is one file, and a worker is a script. -->
        <exclude name="PSR1.Classes.ClassDeclaration.MultipleClasses"/>
        <exclude name="PSR1.Files.SideEffects"/>
    </rule>
</ruleset>
