<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE set SYSTEM "gpml.dtd">
<set><article><articleinfo><bibliomisc>MEDLINE:1</bibliomisc></articleinfo>
<title><sentence><cons lex="a" sem="G#DNA_domain_or_region"><cons sem="G#protein_molecule">IL-4</cons> gene</cons> &amp; &#954;<![CDATA[<]]></sentence></title>
<abstract><sentence><cons sem="(AND G#cell_type G#cell_type)"><cons lex="T*">T</cons> and B cells</cons></sentence></abstract></article></set>
