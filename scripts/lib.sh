# shellcheck shell=bash
# Installs what the scripts beside this file need. Sourcing it changes to the repository's root.

CALLER_DIR=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
# Outside the home folder, because servers run as `nobody` when we are root.
TOOLS=${WAKELINE_TOOLS:-/var/tmp/wakeline-$(id -u)}
[[ $TOOLS == /* ]] || TOOLS=$CALLER_DIR/$TOOLS
VENV=$TOOLS/venv
SNOWFLAKE_VENV=$TOOLS/venv-snowflake
PACKAGE_VENV=$TOOLS/venv-package
PG18=$TOOLS/pg18
KUBERNETES=$TOOLS/kubernetes
LINTERS=$TOOLS/linters
DENO=$TOOLS/deno
MINIO=$TOOLS/minio
AZURITE=$TOOLS/azurite
REST_CATALOG=$TOOLS/rest-catalog
SPARK_VENV=$TOOLS/venv-spark
SPARK_JARS=$TOOLS/spark-jars
# Iceberg's runtime is built for one minor version of Spark: see requirements-spark.txt.
SPARK_ARTIFACTS=(
    org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0
    org.apache.iceberg:iceberg-aws-bundle:1.12.0
    org.xerial:sqlite-jdbc:3.50.3.0
)
MICROMAMBA_RELEASE=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.2-0

say() { printf '==> %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

# from_caller PATH: a path that the user gave, made absolute.
from_caller() { if [[ $1 == /* ]]; then echo "$1"; else echo "$CALLER_DIR/$1"; fi; }

# given OPTION ARGUMENT...: whether the script need not supply it, as it is there or only help is asked for.
given() {
    local argument
    for argument in "${@:2}"; do
        [[ $argument == "$1" || $argument == "$1="* || $argument == --help || $argument == -h ]] && return
    done
    return 1
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# apt_install WHAT PACKAGE...: WHAT is the name to give on systems without apt.
apt_install() {
    local what=$1 run=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    shift
    have apt-get || die "install $what, then run this again"
    if [[ $(id -u) != 0 ]]; then
        have sudo || die "run 'apt-get install $*' as root, then run this again"
        run=(sudo "${run[@]}")
    fi
    say "Installing $what"
    "${run[@]}" update >&2 || say "Some package lists are stale; trying anyway"
    "${run[@]}" install -y --no-install-recommends "$@" >&2
}

# We run programs from this folder, so another user must not be able to plant them.
need_tools_dir() {
    (umask 022 && mkdir -p "$TOOLS")
    [[ -O $TOOLS && -n $(find "$TOOLS" -maxdepth 0 -user "$(id -u)") ]] ||
        die "$TOOLS belongs to another user; set WAKELINE_TOOLS to a folder of your own"
    chmod go+rx,go-w "$TOOLS"
}

need_build_tools() {
    have cargo || die "install Rust (https://rustup.rs), then run this again"
    have cc || apt_install "a C compiler" build-essential
    pkg-config --exists openssl 2>/dev/null || apt_install "pkg-config and OpenSSL's headers" pkg-config libssl-dev
}

need_openssl() { have openssl || apt_install "the openssl program" openssl; }

# Prints the folder of the system's newest PostgreSQL server programs.
system_postgres() {
    local dir
    while read -r dir; do
        if [[ -x $dir/initdb && -x $dir/postgres ]]; then
            echo "$dir"
            return
        fi
    done < <(
        printf '%s\n' /usr/lib/postgresql/*/bin | sort -rV
        if have initdb; then dirname "$(command -v initdb)"; fi
        if have pg_config; then pg_config --bindir; fi
    )
    return 1
}

need_system_postgres() {
    system_postgres >/dev/null || apt_install "PostgreSQL 14 or later, with initdb on PATH" postgresql
}

# venv_install FOLDER REQUIREMENTS
venv_install() {
    local venv=$1 requirements=$2
    need_tools_dir
    # The copy is made last, so an interrupted installation starts again.
    cmp -s "$requirements" "$venv/requirements.txt" && [[ -x $venv/bin/python ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || apt_install "Python 3.11 or later, with venv" python3 python3-venv
    say "Installing Python tools in $venv"
    (
        umask 022
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2
        cp "$requirements" "$venv/requirements.txt"
    )
}

need_venv() { venv_install "$VENV" scripts/requirements.txt; }
need_snowflake_venv() { venv_install "$SNOWFLAKE_VENV" scripts/requirements-snowflake.txt; }
need_package_venv() { venv_install "$PACKAGE_VENV" scripts/requirements-package.txt; }

download_micromamba() {
    local platform advice="install micromamba and put it on PATH, then run this again"
    case $(uname -sm) in
        "Linux x86_64") platform=linux-64 ;;
        "Linux aarch64") platform=linux-aarch64 ;;
        *) die "$advice" ;;
    esac
    have curl || apt_install curl curl ca-certificates
    say "Downloading micromamba to $TOOLS"
    curl -fsSL -o "$TOOLS/micromamba.part" "$MICROMAMBA_RELEASE/micromamba-$platform" || die "$advice"
    chmod 755 "$TOOLS/micromamba.part"
    mv "$TOOLS/micromamba.part" "$TOOLS/micromamba"
}

# conda_install PREFIX PACKAGE...
conda_install() {
    local prefix=$1 micromamba=micromamba
    shift
    need_tools_dir
    [[ -e $prefix/.complete ]] && return
    if ! have micromamba; then
        micromamba=$TOOLS/micromamba
        [[ -x $micromamba ]] || download_micromamba
    fi
    say "Installing $* from conda-forge in $prefix"
    rm -rf "$prefix"
    (
        umask 022
        "$micromamba" create --yes --quiet --always-copy --prefix "$prefix" \
            --override-channels --channel conda-forge "$@" >&2
    )
    chmod -R go+rX "$prefix"
    touch "$prefix/.complete"
}

need_pg18() { conda_install "$PG18" postgresql=18; }
need_deno() { conda_install "$DENO" deno=2.8; }
need_minio() { conda_install "$MINIO" minio-server=2025.01.20.14.49.07; }
need_kubernetes() { conda_install "$KUBERNETES" kubernetes-server=1.34 kubernetes-helm=4.2 etcd bubblewrap; }
need_linters() { conda_install "$LINTERS" actionlint=1.7 cargo-deny=0.19; }

need_azurite() {
    need_tools_dir
    have npm || apt_install "Node.js 20 or later, with npm" nodejs npm
    [[ -e $AZURITE/.complete ]] && return
    say "Installing Azurite in $AZURITE"
    npm install --prefix "$AZURITE" --silent --no-audit --no-fund --ignore-scripts azurite@3.35.0 >&2
    touch "$AZURITE/.complete"
}

need_rest_catalog() {
    local source=crates/testkit/peers/cloud/catalog
    need_tools_dir
    have javac || apt_install "a JDK, 17 or later" default-jdk-headless
    # The copy is made last, so an interrupted installation starts again.
    diff -r "$source" "$REST_CATALOG/source" >/dev/null 2>&1 && return
    have mvn || apt_install Maven maven
    say "Installing Apache Iceberg's REST catalog in $REST_CATALOG"
    rm -rf "$REST_CATALOG"
    mkdir "$REST_CATALOG"
    cp "$source/pom.xml" "$REST_CATALOG"
    mvn --batch-mode --quiet --file "$REST_CATALOG/pom.xml" dependency:copy-dependencies -DoutputDirectory=jars >&2
    javac -proc:none -cp "$REST_CATALOG/jars/*" -d "$REST_CATALOG" "$source/Catalogs.java"
    cp -r "$source" "$REST_CATALOG/source"
}

# Spark 4.1 runs on Java 17 and 21 only, so the system's may be too new as well as too old.
need_spark_java() {
    "${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | grep -E 'version "(17|21)[."]' >/dev/null && return
    conda_install "$TOOLS/spark-java" openjdk=21
    export JAVA_HOME=$TOOLS/spark-java/lib/jvm
}

need_spark_jars() {
    local artifact stamp=$SPARK_JARS/artifacts.txt
    [[ -e $stamp && $(<"$stamp") == "${SPARK_ARTIFACTS[*]}" ]] && return
    have mvn || apt_install Maven maven
    say "Installing Iceberg's Spark runtime in $SPARK_JARS"
    rm -rf "$SPARK_JARS"
    for artifact in "${SPARK_ARTIFACTS[@]}"; do
        mvn --quiet --batch-mode org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
            -Dartifact="$artifact" -DoutputDirectory="$SPARK_JARS" >&2 || die "Maven could not fetch $artifact"
    done
    echo "${SPARK_ARTIFACTS[*]}" >"$stamp"
}

need_spark() {
    venv_install "$SPARK_VENV" scripts/requirements-spark.txt
    need_spark_java
    need_spark_jars
}

need_chromium() {
    have chromium || have chromium-browser || have google-chrome || apt_install Chromium chromium
}

# Sets PROMTOOL. conda-forge's Prometheus lacks it, and installing Debian's would start a server, so that is unpacked.
need_promtool() {
    PROMTOOL=$(command -v promtool) && return
    PROMTOOL=$TOOLS/prometheus/promtool
    need_tools_dir
    [[ -x $PROMTOOL ]] && return
    local advice="install promtool and put it on PATH, then run this again"
    have apt-get || die "$advice"
    say "Unpacking promtool in $TOOLS/prometheus"
    rm -rf "$TOOLS/prometheus"
    mkdir "$TOOLS/prometheus"
    (
        cd "$TOOLS/prometheus" || exit
        # Newer releases give it a package of its own.
        apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus ||
            die "run 'apt-get update', or $advice"
        dpkg-deb --extract ./*.deb package
        mv package/usr/bin/promtool .
        rm -rf package ./*.deb
    )
}

need_rust_linters() {
    cargo clippy --version >/dev/null 2>&1 && cargo fmt --version >/dev/null 2>&1 && return
    have rustup && rustup component add clippy rustfmt && return
    conda_install "$TOOLS/rust" rust
    PATH=$TOOLS/rust/bin:$PATH
}

# Cargo's settings files can move the folder too, so ask rather than read CARGO_TARGET_DIR.
target_dir() {
    cargo metadata --no-deps --format-version 1 --locked | sed -n 's/.*"target_directory":"\([^"]*\)".*/\1/p'
}

# build debug|release: builds the binary and sets WAKELINE to its path.
build() {
    need_build_tools
    cargo build --locked --profile "${1/debug/dev}"
    # shellcheck disable=SC2034
    WAKELINE=$(target_dir)/$1/wakeline
}
