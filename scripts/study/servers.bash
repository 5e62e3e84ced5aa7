# The Tomcat and the Node server that scripts/gate-study and scripts/tune-study run under bench or
# tune, in the current folder. Each writes its port to the file "log".

readonly CATALINA=${CATALINA_HOME:-/usr/share/tomcat10}

# set_up_server hotspot|openj9|node: sets SERVER_OPTIONS to what waits for it, and URL for a shell.
set_up_server() {
    # shellcheck disable=SC2016 # the shells of --ready and --load expand it
    local port='$(cat log)'
    case $1 in
    hotspot) JAVA=${JAVA_HOME:+$JAVA_HOME/bin/}java ;;
    openj9) JAVA=${OPENJ9_HOME:?names the OpenJ9 JDK}/bin/java ;;
    esac
    if [[ $1 != node ]]; then
        mkdir -p conf temp webapps/ROOT/WEB-INF/classes
        cp "$ROOT/scripts/study/server.xml" conf
        javac --release 11 -cp "$CATALINA/lib/servlet-api.jar" -d webapps/ROOT/WEB-INF/classes \
            "$ROOT/scripts/study/Catalogue.java"
        port="\$(sed -n 's/.*Starting ProtocolHandler.*-auto-1-\([0-9]*\).*/\1/p' log)"
    fi
    # shellcheck disable=SC2034 # for the caller
    URL=http://127.0.0.1:$port/ SERVER_OPTIONS=(--prepare ': >log'
        --ready "port=$port && [ -n \"\$port\" ] && curl -sf --noproxy '*' http://127.0.0.1:\$port/")
}

# These print a command, whose argument is the KiB of heap that the server keeps for its catalogue.

node_command() {
    echo "node --inspect-port=0 '$ROOT/test/subjects/shop.js' log $1"
}

tomcat_command() {
    echo "'$JAVA' -Xmx512m -Dkeep=$1 ${*:2} -cp '$CATALINA/bin/bootstrap.jar:$CATALINA/bin/tomcat-juli.jar'" \
        "'-Dcatalina.home=$CATALINA' -Dcatalina.base=. -Djava.io.tmpdir=temp -Duser.language=en" \
        "'-Dtomcat.util.scan.StandardJarScanFilter.jarsToSkip=*.jar'" \
        "org.apache.catalina.startup.Bootstrap start 2>log"
}
