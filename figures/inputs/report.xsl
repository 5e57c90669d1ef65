<!-- Groups a catalogue's parts by weight, and lists its items by name. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:key name="by-weight" match="part" use="@weight"/>
  <xsl:template match="/catalogue">
    <report>
      <xsl:for-each select="item/part[generate-id() = generate-id(key('by-weight', @weight)[1])]">
        <weight value="{@weight}" parts="{count(key('by-weight', @weight))}"/>
      </xsl:for-each>
      <xsl:apply-templates select="item"><xsl:sort select="name"/></xsl:apply-templates>
    </report>
  </xsl:template>
  <xsl:template match="item">
    <row id="{@id}" weight="{sum(part/@weight)}">
      <xsl:value-of select="name"/>
      <xsl:for-each select="part[@weight > 50]"><heavy><xsl:value-of select="."/></heavy></xsl:for-each>
    </row>
  </xsl:template>
</xsl:stylesheet>
