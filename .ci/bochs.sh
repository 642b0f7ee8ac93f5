# A Linux machine with AVX-512 BF16 and AVX-VNNI, under the Bochs emulator. Needs apt, and a terminal's `script`.

bochs=$work/bochs

# Bochs has bf16 from 2.8 on, which is Debian 13's. Its packages are unpacked, not installed, so any Debian will do.
install_bochs() {
    [[ -f $bochs/unpacked ]] && return
    mkdir -p "$bochs"/{lists/partial,archives/partial,root}
    local mirror
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 -v security)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$bochs/sources.list"
    local apt=(apt-get -qq -o Dir::Etc::sourcelist="$bochs/sources.list" -o Dir::Etc::sourceparts=/dev/null
        -o Dir::State::lists="$bochs/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$bochs")
    show "${apt[@]}" update
    show "${apt[@]}" install --download-only --no-install-recommends bochs bochs-term bochsbios vgabios busybox-static \
        isolinux syslinux-common genisoimage linux-image-cloud-amd64
    for package in "$bochs"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x -C "$bochs/root" --exclude='*/modules/[0-9]*'
    done
    touch "$bochs/unpacked"
}

# under_bochs BINARY: runs the shell script on standard input with that binary as `spanwise`, and fails if it does.
under_bochs() (
    local root=$bochs/root binary=$1
    local libraries=$root/usr/lib/x86_64-linux-gnu
    local loader="$libraries/ld-linux-x86-64.so.2 --library-path $libraries:$libraries/pulseaudio"
    rm -rf "$bochs/run"
    mkdir -p "$bochs"/run/{files/bin,disc/isolinux}
    cd "$bochs/run"
    cat >files/job
    cp "$root/usr/bin/busybox" files/bin
    strip -o files/bin/spanwise "$binary"
    ldd "$binary" | grep -o '/lib[^ ]*' | xargs cp --dereference --parents --target-directory files
    printf '#!/bin/busybox sh\n/bin/busybox --install -s /bin\nsh -e /job\necho "ended with $?"\nsleep 9999\n' >files/init
    chmod +x files/init
    (cd files && find . | bin/busybox cpio -o -H newc) >disc/initrd
    cp "$root"/boot/vmlinuz-* disc/vmlinuz
    cp "$root"/usr/lib/{ISOLINUX/isolinux.bin,syslinux/modules/bios/ldlinux.c32} disc/isolinux
    echo 'default /vmlinuz initrd=/initrd console=ttyS0,115200 quiet mitigations=off clearcpuid=xsaves,xsavec,fsrm,pku' \
        >disc/isolinux/isolinux.cfg
    $loader "$root/usr/bin/genisoimage" -quiet -o disc.iso -b isolinux/isolinux.bin -no-emul-boot -boot-load-size 4 \
        -boot-info-table -R disc
    cat >settings <<END
megs: 1024
cpu: model=sapphire_rapids, ips=200000000
romimage: file=$root/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=$root/usr/share/vgabios/vgabios.bin
display_library: term
pci: enabled=0
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
sound: driver=dummy
speaker: enabled=0
log: log
panic: action=fatal
END
    TERM=vt100 LTDL_LIBRARY_PATH=$libraries/bochs/plugins \
        script -qc "echo \$\$ >pid; exec timeout 3600 $loader $root/usr/bin/bochs-bin -q -f settings" screen >/dev/null &
    # This machine cannot switch itself off.
    while kill -0 $! && ! grep -qs '^ended with' console; do sleep 1; done
    pkill -KILL --parent "$(cat pid)"
    cat console
    grep -q '^ended with 0' console
)
