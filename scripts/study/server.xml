<!-- No shutdown port, and a connector on loopback that picks a free port. -->
<Server port="-1">
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="0" maxKeepAliveRequests="-1"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps"/>
    </Engine>
  </Service>
</Server>
