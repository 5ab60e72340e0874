<!-- ActiveMQ for Leader, in the chart and in docker-compose.yml: STOMP alone, and two users. -->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">

  <!-- Takes the passwords from the environment. -->
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="leader" dataDirectory="/data"
          useJmx="false" advisorySupport="false" schedulePeriodForDestinationPurge="60000">

    <!-- STOMP can't delete a job's queues and topics. These go once they are empty and unused. -->
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="leader.&gt;" gcInactiveDestinations="true" inactiveTimeoutBeforeGC="600000"/>
          <policyEntry topic="leader.&gt;" gcInactiveDestinations="true" inactiveTimeoutBeforeGC="600000"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>

    <plugins>
      <simpleAuthenticationPlugin>
        <users>
          <authenticationUser username="leader" password="${BROKER_PASSWORD}" groups="leaders"/>
          <authenticationUser username="pod" password="${POD_BROKER_PASSWORD}" groups="pods"/>
        </users>
      </simpleAuthenticationPlugin>
      <!-- A pod can send reports and hear orders. It can't take a report, give an order or follow events. -->
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry queue="leader.&gt;" read="leaders" write="leaders,pods" admin="leaders,pods"/>
              <authorizationEntry topic="leader.&gt;" read="leaders" write="leaders" admin="leaders"/>
              <authorizationEntry topic="leader.*.*.orders" read="pods" admin="pods"/>
              <authorizationEntry topic="leader.units.orders" read="pods" admin="pods"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>

    <transportConnectors>
      <transportConnector name="stomp"
          uri="stomp://0.0.0.0:61613?transport.tcpNoDelay=true&amp;transport.hbGracePeriodMultiplier=2"/>
    </transportConnectors>
  </broker>
</beans>
