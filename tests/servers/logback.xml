<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%date %level %logger{0} %msg%n</pattern></encoder>
  </appender>
  <!-- It warns of every batch that spans partitions. -->
  <logger name="org.apache.cassandra.cql3.statements.BatchStatement" level="ERROR"/>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>
