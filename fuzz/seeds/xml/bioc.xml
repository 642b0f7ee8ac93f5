<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE collection SYSTEM "BioC.dtd">
<collection>
<source>spanwise</source>
<date></date>
<key></key>
<document>
<id>7</id>
<passage><offset>0</offset>
<text>NF-κB in T cells
It binds the IL-4 promoter.</text>
<annotation id="1"><infon key="type">protein</infon><location offset="0" length="5"/><text>NF-κB</text></annotation>
<annotation id="2"><infon key="type">DNA</infon><location offset="30" length="13"/><text>IL-4 promoter</text></annotation>
<annotation id="3"><infon key="type">protein</infon><location offset="30" length="4"/><text>IL-4</text></annotation>
</passage>
</document>
</collection>
